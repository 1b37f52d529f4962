package attribution

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

var (
	attentionTensor = regexp.MustCompile(`^cache_(\w+_)?[kv]_l\d+$`)
	recurrentTensor = regexp.MustCompile(`^cache_\w+_l\d+$`)
	adapterTensor   = regexp.MustCompile(`\.lora_[ab]$`)
	projectorTensor = regexp.MustCompile(`^(v|a|mm|resampler)\.`)
	// ggml itself names a nameless tensor when it first puts it in a graph.
	namelessTensor = regexp.MustCompile(`^(leaf_\d+)?$`)
)

// judgeGGML returns what gives each region its verdict. It sees the whole census first, since a
// region's class can depend on the others.
func judgeGGML(p *process, census *event.Census) func(*event.Region) *verdict {
	// A cache has a tensor for each layer, which sets it apart from a graph's inputs.
	alike := map[string]int{}
	// Only llama.cpp is known to keep a buffer with no tensors.
	llama := false
	for _, region := range census.Regions {
		for _, tensor := range region.Tensors {
			llama = llama || recurrentTensor.MatchString(tensor.Name) || strings.HasPrefix(tensor.Name, "blk.")
			if region.Usage == "" {
				alike[likeness(tensor)]++
			}
		}
	}
	return func(r *event.Region) *verdict {
		from := "ggml buffer " + r.Type
		read := func(class Class, part, detail string) *verdict {
			return booked(class, part, from+", "+detail)
		}
		guess := func(class Class, part, detail string) *verdict {
			return &verdict{class: class, part: part, source: from + ", " + detail, strength: byRule}
		}
		all := func(test func(event.Tensor) bool) bool {
			return len(r.Tensors) > 0 && !slices.ContainsFunc(r.Tensors, func(t event.Tensor) bool { return !test(t) })
		}
		named := func(pattern *regexp.Regexp) bool {
			return all(func(t event.Tensor) bool { return pattern.MatchString(t.Name) })
		}
		switch {
		case r.Kind == event.ScratchPool:
			return booked(Workspace, partPool, "ggml's scratch pool for "+r.Type)
		case r.Usage == event.UsageCompute:
			return read(Workspace, partCompute, "usage compute")
		case named(adapterTensor):
			return read(Weights, partAdapter, tensorSpan(r.Tensors))
		case r.Usage == event.UsageWeights && named(projectorTensor):
			return read(Weights, partProjector, "usage weights")
		case r.Usage == event.UsageWeights && p.everyModel[r.File].Role != "":
			return read(Weights, string(p.everyModel[r.File].Role), "usage weights")
		case r.Usage == event.UsageWeights:
			return read(Weights, partModel, "usage weights")
		case named(attentionTensor):
			return read(KVCache, partAttention, tensorSpan(r.Tensors))
		case named(recurrentTensor):
			return read(KVCache, partRecurrent, tensorSpan(r.Tensors))
		case r.File != "":
			return read(Weights, partModel, "whose tensors the model file lists")
		case all(func(t event.Tensor) bool { return t.Written }):
			return read(KVCache, namelessPart(r), "whose tensors outlive the compute graph that stores into them")
		case named(namelessTensor) && all(func(t event.Tensor) bool { return alike[likeness(t)] > 1 && !strings.HasPrefix(t.Type, "i") }):
			return guess(KVCache, namelessPart(r), "whose nameless tensors repeat in shape as a cache's do")
		case named(namelessTensor):
			return guess(Workspace, "graph inputs", "whose nameless tensors do not repeat as a cache's do")
		case len(r.Tensors) == 0 && llama && r.Memory != event.DeviceMemory:
			return &verdict{class: Workspace, part: partOutput, source: from + ", with no usage and no tensor", strength: byElimination}
		}
		return &verdict{class: Other, part: "ggml buffers", source: from + ", of no known purpose"}
	}
}

// namelessPart goes by type: Ollama keeps recurrent state in f32, and never attention.
func namelessPart(r *event.Region) string {
	if r.Tensors[0].Type == "f32" {
		return partRecurrent
	}
	return partAttention
}

func likeness(t event.Tensor) string { return fmt.Sprint(t.Type, t.Shape) }

func tensorSpan(tensors []event.Tensor) string {
	if len(tensors) == 1 {
		return "tensor " + tensors[0].Name
	}
	return "tensors " + tensors[0].Name + "…" + tensors[len(tensors)-1].Name
}
