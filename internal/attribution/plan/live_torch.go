package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
	"github.com/llmtrace/llmtrace/internal/event"
)

func (s *Subject) adoptTorch(p attribution.Process, loaded *attribution.Loaded, ranks int64) {
	if len(s.tensors) == 0 && len(loaded.Tensors) > 0 && ranks == 1 {
		s.useTensors(event.GroupTensors(loaded.Tensors), hyperparameters{&event.Blueprint{}}, "the tensors found in memory")
		if s.current.Weights = s.stored; s.stored == "BF16" {
			s.current.KVType = "bf16"
		}
	}
	if method := strings.ToUpper(p.Runtime.Settings["quantization"]); method != "" && isPlain(s.stored) {
		s.current.Weights = cmp.Or(weightAliases[method], method)
	} else if stored := s.weigh(s.current).total(); isPlain(s.stored) && s.live.modelBytes > 0 && !within(s.live.modelBytes, stored, 0.1) {
		s.current.Weights = "as loaded"
	}
	if s.current.paged() {
		s.adoptPool(p, loaded, ranks)
	} else {
		s.adoptCacheObjects(p)
	}
}

// adoptCacheObjects finds the batch for which the rules give the cache that Transformers holds.
func (s *Subject) adoptCacheObjects(p attribution.Process) {
	s.current.Context = min(int64(p.Model.ContextLength), MaxContext)
	if kind := canonicalCacheType(p.Model.KVType); slices.Contains(layout.CacheTypes, kind) {
		s.current.KVType, s.modelType = kind, kind
	} else if s.current.Weights == "F32" {
		s.current.KVType, s.modelType = "f32", "f32"
	}
	if s.checkCache(s.current) != nil {
		return
	}
	found, expected := s.live.KVCache.Value(), s.cache(s.current).Value()
	for batch := s.current; batch.Sequences <= min(batch.Context, maxSequences); batch.Sequences++ {
		// A growing cache keeps one token less than its window.
		if batch.Context%batch.Sequences == 0 && within(s.cache(batch).Value(), found, 0.02) {
			s.current = batch
			return
		}
	}
	s.caches, s.cacheProblem = nil, fmt.Errorf("this process holds a cache of %s where its config.json gives %s, so the rules do not apply to it", size(found), size(expected))
}

func (s *Subject) adoptPool(p attribution.Process, loaded *attribution.Loaded, ranks int64) {
	if kind := cmp.Or(p.Runtime.Settings["kv_cache_dtype"], loaded.Flag("", "--kv-cache-dtype")); kind != "" && kind != "auto" {
		s.current.KVType = canonicalCacheType(kind)
	}
	s.live.longestSequence = cmp.Or(setting(p, "max_model_len"), s.trained)
	s.blockTokens = min(cmp.Or(setting(p, "kv_block_tokens"), s.blockTokens), maxWidth)
	s.live.share, _ = strconv.ParseFloat(loaded.Flag("", "--gpu-memory-utilization", "--mem-fraction-static"), 64)
	if len(s.caches) > 0 {
		s.copies = ceilDiv(ranks, max(slices.MaxFunc(s.caches, func(a, b layerCache) int { return cmp.Compare(a.heads, b.heads) }).heads, 1))
	}
	if s.current.fillsBudget = s.pooled(s.current); !s.current.fillsBudget {
		s.current.Context = s.live.longestSequence
		return
	}
	// The engine's own count of blocks shows a cache of 32 bits, which no setting names.
	wide := s.current
	wide.KVType = "f32"
	if setting(p, "kv_blocks")*s.blockTokens*s.tokenBytes(wide) == s.live.KVCache.Value() {
		s.current = wide
	}
	s.current = s.project(s.current).Settings
}
