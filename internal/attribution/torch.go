package attribution

import (
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

const partKVPool = "preallocated pool"

var (
	// cacheBuffer matches the buffers in which a hand-written model keeps its cache.
	cacheBuffer = regexp.MustCompile(`(^|\.)((k|v|kv|key|value)_cache|cache_[kv])(\.\d+)?$`)
	torchKV     = regexp.MustCompile(`(^|\.)(keys|values|(key|value)_cache[._]\d+)$`)

	// tracedTensor stands until a census finds what holds the tensor.
	tracedTensor = &verdict{class: Activations, part: "tensors", strength: byRule, source: "traced tensors that no census has found in a module or cache"}
	torchSlack   = &verdict{
		class: Slack, part: "free in segments", strength: byBookkeeping,
		source: "PyTorch's segments less the tensors in them at the nearest census",
	}
	graphPool = &verdict{class: Workspace, part: "CUDA graph pools", strength: byBookkeeping, source: "the private pools of PyTorch's allocator, less the tensors in them"}
)

func judgeSegment(r *event.Region) *verdict {
	if r.Usage == event.UsageGraphPool {
		return graphPool
	}
	return torchSlack
}

// Storages share these, since there can be a hundred thousand.
var (
	storageVerdicts = map[event.Usage]*verdict{
		event.UsageParameter: booked(Weights, partModel, "the storages of modules' parameters"),
		event.UsageBuffer:    booked(Weights, partModel, "the storages of modules' buffers"),
		event.UsageCache:     booked(KVCache, partAttention, "the storages in Transformers' cache objects"),
		event.UsageKVPool:    booked(KVCache, partKVPool, "the engine's KV pool, which is taken whole at the start however little is in use"),
		event.UsageCuBLAS:    booked(Workspace, "cuBLAS", "PyTorch's workspaces for cuBLAS handles"),
		event.UsageUnowned:   {class: Activations, part: "tensors", strength: byElimination, source: "live storages that no module or cache holds"},
		event.UsageNoTensor:  {class: Other, part: "blocks with no tensor", source: "lent by PyTorch's allocator to no storage that the census saw"},
	}
	holderUnknown  = &verdict{class: Other, part: "tensors of unknown holders", strength: byElimination, source: "live storages whose holders could not be read"}
	torchAdapter   = booked(Weights, partAdapter, "the storages of LoRA parameters")
	torchRecurrent = booked(KVCache, partRecurrent, "the state tensors in Transformers' cache objects")
	namedLikeCache = &verdict{class: KVCache, part: partAttention, strength: byRule, source: "modules' buffers that are named as a cache"}
)

func judgeStorage(r *event.Region) *verdict {
	name := ""
	if len(r.Tensors) > 0 {
		name = r.Tensors[0].Name
	}
	switch {
	case r.Usage == event.UsageParameter && strings.Contains(name, ".lora_"):
		return torchAdapter
	case r.Usage == event.UsageBuffer && cacheBuffer.MatchString(name):
		return namedLikeCache
	case r.Usage == event.UsageCache && strings.Contains(name, "_states"):
		return torchRecurrent
	case storageVerdicts[r.Usage] == nil:
		return holderUnknown
	}
	return storageVerdicts[r.Usage]
}

// cacheUpdate is the verdict on a tensor made in the method by which a cache of Transformers grows.
var cacheUpdate = &verdict{class: KVCache, part: partAttention, strength: byRule, source: "traced tensors made by a cache's update"}

func (s *stack) tensorVerdict() *verdict {
	if s == nil {
		return tracedTensor
	}
	i := slices.IndexFunc(s.Frames, func(f event.Frame) bool { return f.Module == event.PythonModule })
	if i >= 0 && s.Frames[i].Function == "update" && strings.HasSuffix(s.Frames[i].File, "/transformers/cache_utils.py") {
		return cacheUpdate
	}
	return tracedTensor
}

// insideTorch matches PyTorch's own Python, through which every model's allocations pass.
var insideTorch = regexp.MustCompile(`-packages/torch/`)
