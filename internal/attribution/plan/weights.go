package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
	"github.com/llmtrace/llmtrace/internal/event"
)

// weighing is the size of each of a subject's tensors in one format.
type weighing struct {
	sizes  []int64
	source string
	err    error
}

func (w weighing) total() (sum int64) {
	for _, bytes := range w.sizes {
		sum += bytes
	}
	return sum
}

// weigh remembers its results, since a search for what fits asks often.
func (s *Subject) weigh(to Settings) weighing {
	key := Settings{Weights: to.Weights, Runtime: to.Runtime}
	w, known := s.weighings[key]
	if !known {
		w = s.weighAnew(to)
		s.weighings[key] = w
	}
	return w
}

func (s *Subject) weighAnew(to Settings) weighing {
	each := func(source string, bytes func(tensor) int64) weighing {
		w := weighing{sizes: make([]int64, len(s.tensors)), source: source}
		for i, t := range s.tensors {
			w.sizes[i] = bytes(t)
		}
		return w
	}
	switch {
	case len(s.tensors) == 0:
		return weighing{err: s.tensorsProblem}
	case to.Weights == s.stored:
		return each(s.tensorsSource+", unchanged", func(t tensor) int64 { return t.stored })
	case s.tensorsProblem != nil:
		return weighing{err: s.tensorsProblem}
	case isPlain(to.Weights) && !to.onGGML():
		return each("every tensor in "+to.Weights, func(t tensor) int64 { return layout.RowBytes(mixes[to.Weights], t.elements()) })
	case mixes[to.Weights] != "":
		return s.weighMix(to.Weights, false)
	case schemeRules[to.Weights] == "":
		return weighing{err: fmt.Errorf("the sizes of %q are not known", to.Weights)}
	case !slices.ContainsFunc(s.tensors, func(t tensor) bool { return t.linear }):
		return weighing{err: errors.New("no tensor is named as a layer's matrix, so it is not known which would be quantised")}
	}
	hasExperts := slices.ContainsFunc(s.tensors, tensor.isExpert)
	return each("the layers' matrices in "+schemeRules[to.Weights]+"; embeddings, head, norms, routers and encoders in 16 bits",
		func(t tensor) int64 { return schemeBytes(to.Weights, t, hasExperts) })
}

func (s *Subject) weighMix(mix string, fusedApart bool) weighing {
	converted := s.format != event.GGUF
	if s.layers == 0 {
		return weighing{err: errors.New("the number of layers, by which llama-quantize chooses types, is not known")}
	}
	q := newQuantiser(mix, s.shape, s.tensors)
	q.fusedApart = fusedApart
	w := weighing{sizes: make([]int64, len(s.tensors)), source: "each tensor in the type that llama-quantize (build 9222) gives it for " + mix}
	for i, t := range s.tensors {
		switch chosen := q.typeOf(t); {
		case converted && t.tower:
			// The converter writes encoders to a file of their own, which is not quantised.
			w.sizes[i] = layout.RowBytes("f16", t.elements())
		case t.foreign:
			return weighing{err: fmt.Errorf("it is not known what %s becomes in a GGUF file; convert the model and plan that file", t.name)}
		case chosen != "":
			w.sizes[i] = layout.RowBytes(chosen, t.elements())
		case converted:
			w.sizes[i] = layout.RowBytes("f32", t.elements())
		default:
			w.sizes[i] = t.stored
		}
	}
	return w
}

func (s *Subject) weights(to Settings) attribution.Figure {
	w := s.weigh(to)
	// PyTorch converts as it loads, so its files do not say what it holds. ggml holds its files' tensors.
	if s.live != nil && to.Weights == s.current.Weights && s.live.modelBytes > 0 && (!s.current.onGGML() || w.err != nil) {
		return projected(s.live.modelBytes, "as measured, unchanged")
	}
	if w.err != nil {
		return unavailable(w.err.Error())
	}
	return projected(w.total(), "%s", w.source)
}
