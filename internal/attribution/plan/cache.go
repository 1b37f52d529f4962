package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
)

// habits are the ways in which builds and flags change a cache.
type habits struct {
	// microBatch is llama.cpp's --ubatch-size, for which a sliding window leaves room.
	microBatch int64
	// blockTokens is the unit in which a paged engine lends its cache.
	blockTokens int64
	// fullWindows is llama.cpp's --swa-full.
	fullWindows bool
	// latentValues is set for builds that cache latent attention's values apart from its keys.
	latentValues bool
	// padsRows is set on CUDA and HIP, which end a quantised tensor with room for a row of 512.
	padsRows bool
	// windowCells, if set, is what a process's sliding-window layers were found to keep.
	windowCells int64
	// copies is how often tensor parallelism repeats each head.
	copies int64
	// stateType is that of the recurrent state in a paged engine, and modelType that of the convolutions'.
	stateType, modelType string
}

// cells returns how many tokens a layer has room for, over all sequences.
func (s *Subject) cells(to Settings, window int64) int64 {
	streams := to.streams()
	if !to.onGGML() {
		unit, tokens := int64(1), ceilDiv(to.Context, streams)
		if to.paged() {
			unit = s.blockTokens
		}
		// An engine counts its pool in tokens that every layer can hold.
		if window > 0 && !s.pooled(to) {
			tokens = min(tokens, window)
		}
		return layout.RoundUp(tokens, unit) * streams
	}
	each := layout.StreamCells(to.Context, streams)
	switch {
	case window == 0 || s.fullWindows:
	case s.windowCells > 0 && to.Sequences == s.current.Sequences && to.Unified == s.current.Unified:
		return min(each*streams, s.windowCells)
	default:
		each = layout.RoundUp(min(each, window*to.Sequences/streams+s.microBatch), layout.CellPadding)
	}
	return each * streams
}

// cellBytes is what a layer keeps for one token.
func (s *Subject) cellBytes(to Settings, c layerCache) int64 {
	keys, values := to.cacheTypes()
	bytes := layout.RowBytes(keys, c.heads*c.keySize)
	if !c.latent || s.latentValues && to.onGGML() {
		bytes += layout.RowBytes(values, c.heads*c.valueSize)
	}
	if s.pooled(to) {
		bytes *= s.copies
	}
	return bytes
}

func (s *Subject) stateBytes(to Settings, c layerCache) int64 {
	switch {
	case s.pooled(to):
		// The states are kept in the pool's own blocks.
		return 0
	case to.onGGML():
		return layout.RowBytes("f32", c.convolution+c.state) * to.Sequences
	case to.Runtime == transformers && c.kernel > 1:
		return (layout.RowBytes(s.modelType, c.convolution/(c.kernel-1)*c.kernel) + layout.RowBytes("f32", c.state)) * to.Sequences
	}
	return (layout.RowBytes(s.modelType, c.convolution) + layout.RowBytes(s.stateType, c.state)) * to.Sequences
}

func (s *Subject) attentionBytes(to Settings, c layerCache) int64 {
	const row, alignment = 512, 128
	padding := func(elementType string, width int64) int64 {
		if !s.padsRows || layout.BlockElements(elementType) == 1 {
			return 0
		}
		return layout.RoundUp(layout.RowBytes(elementType, layout.RoundUp(width, row)-width), alignment)
	}
	keys, values := to.cacheTypes()
	bytes := s.cells(to, c.window)*s.cellBytes(to, c) + padding(keys, c.heads*c.keySize)
	if !c.latent || s.latentValues {
		bytes += padding(values, c.heads*c.valueSize)
	}
	return bytes
}

func (s *Subject) layerBytes(to Settings, c layerCache) int64 {
	return s.attentionBytes(to, c) + s.stateBytes(to, c)
}

// tokenBytes is what one token takes in all layers.
func (s *Subject) tokenBytes(to Settings) (bytes int64) {
	for _, c := range s.caches {
		bytes += s.cellBytes(to, c)
	}
	return bytes
}

func (s *Subject) checkCache(to Settings) error {
	if len(s.caches) == 0 {
		return s.cacheProblem
	}
	keys, values := to.cacheTypes()
	if !slices.Contains(layout.CacheTypes, keys) || !slices.Contains(layout.CacheTypes, values) {
		return fmt.Errorf("the cache type %q is not known", to.KVType)
	}
	for _, c := range s.caches {
		if c.keySize%layout.BlockElements(keys) != 0 || c.valueSize%layout.BlockElements(values) != 0 {
			return fmt.Errorf("%s needs head sizes that are multiples of 32, and these are %d and %d", to.KVType, c.keySize, c.valueSize)
		}
	}
	if to.Context == 0 {
		return errors.New("the context length is not known; give it with --ctx")
	}
	return nil
}

func (s *Subject) cache(to Settings) attribution.Figure {
	if err := s.checkCache(to); err != nil {
		return s.cacheAsMeasured(to, err)
	}
	type part struct {
		name         string
		bytes, cells int64
		layers       int
	}
	whole, sliding, recurrent := part{name: "attention cache"}, part{name: "sliding window"}, part{name: "recurrent state"}
	for _, c := range s.caches {
		if cells := s.cells(to, c.window); c.heads > 0 && c.window == 0 {
			whole = part{whole.name, whole.bytes + s.attentionBytes(to, c), cells, whole.layers + 1}
		} else if c.heads > 0 {
			sliding = part{sliding.name, sliding.bytes + s.attentionBytes(to, c), cells, sliding.layers + 1}
		}
		if bytes := s.stateBytes(to, c); bytes > 0 {
			recurrent = part{recurrent.name, recurrent.bytes + bytes, to.Sequences, recurrent.layers + 1}
		}
	}
	var parts []attribution.Figure
	var sources []string
	for _, p := range []part{whole, sliding, recurrent} {
		unit := to.KVType + " cells"
		if p == recurrent {
			unit = "recurrent states"
		}
		if p.bytes > 0 {
			f := projected(p.bytes, "%s × %s %s of %s bytes", english.Plural(p.layers, "layer", ""), humanize.Comma(p.cells), unit, humanize.Comma(p.bytes/p.cells/int64(p.layers)))
			parts, sources = append(parts, named(p.name, f)), append(sources, f.Source)
		}
	}
	f := projected(whole.bytes+sliding.bytes+recurrent.bytes, "%s", strings.Join(sources, " + "))
	f.Parts = parts
	return f
}

// cacheAsMeasured serves a process whose model the rules do not cover, as far as its own cache shows.
func (s *Subject) cacheAsMeasured(to Settings, cause error) attribution.Figure {
	if s.live == nil || s.live.KVCache.Value() == 0 || len(s.caches) > 0 && to.Context > 0 {
		return unavailable(cause.Error())
	}
	from := s.current
	from.Weights, from.fillsBudget = to.Weights, to.fillsBudget
	if from == to {
		return projected(s.live.KVCache.Value(), "as measured, unchanged")
	}
	if from.Context = to.Context; from == to && s.live.tokenBytes > 0 && !to.paged() {
		cells := s.cells(to, 0)
		return projected(cells*s.live.tokenBytes, "%s cells of the %s bytes measured", humanize.Comma(cells), humanize.Comma(s.live.tokenBytes))
	}
	return unavailable(cmp.Or(s.cacheProblem, cause).Error())
}
