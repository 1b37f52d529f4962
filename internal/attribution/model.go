package attribution

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// mainModel returns the model that the process runs at a moment, or nil. A file that an unknown
// program merely maps or names is not one.
func (p *process) mainModel(shares []share, runtime Runtime) *event.Model {
	held := map[string]int64{}
	var mapped string
	for _, s := range shares {
		if region := s.censusRegion(); region != nil && p.everyModel[region.File].Role == event.MainModel {
			held[region.File] += s.own
		} else if s.isFile() {
			mapped = max(mapped, s.file)
		}
	}
	if len(held) > 0 {
		model := p.everyModel[slices.MaxFunc(slices.Sorted(maps.Keys(held)), func(a, b string) int { return cmp.Compare(held[a], held[b]) })]
		if !slices.Contains(model.Evidence, event.TensorsInMemory) {
			model.Evidence = append(slices.Clone(model.Evidence), event.TensorsInMemory)
		}
		return &model
	}
	if runtime.Name == unknownRuntime {
		return nil
	}
	if i := slices.IndexFunc(p.models, func(m event.Model) bool { return m.Role == event.MainModel && !p.merelyHeld(m) }); i >= 0 {
		return &p.models[i]
	}
	if mapped != "" && !p.merelyHeld(p.everyModel[mapped]) {
		return &event.Model{Path: mapped, Evidence: []string{event.MappedFile}}
	}
	return nil
}

func describeModel(file *event.Model, shares []share) *Model {
	header := cmp.Or(file.Source, "the file's header")
	m := &Model{
		Name: cmp.Or(file.Alias, file.Name, path.Base(file.Path)), Path: file.Path, Architecture: file.Architecture,
		Parameters: file.Parameters, Quantization: file.Quantization, TrainedContext: file.TrainedContext, Layers: len(file.LayerBytes),
		Sources: map[string]string{"name": "the file's name", "path": strings.Join(file.Evidence, ", ")},
	}
	if file.Alias != "" || file.Name != "" {
		m.Sources["name"] = cmp.Or(file.AliasSource, header)
	}
	for _, field := range []string{"architecture", "parameters", "quantization", "trained_context", "layers"} {
		m.Sources[field] = header
		if file.Architecture == "" {
			m.Sources[field] = header + " could not be read"
		}
	}
	m.placeLayers(file, shares)
	m.describeCache(shares)
	m.describeTorchCache(shares)
	return m
}

// eachRegion visits each region of a class once, though it may span blocks.
func eachRegion(shares []share, class Class, visit func(s share, region *event.Region)) {
	seen := map[*event.Region]bool{}
	for _, s := range shares {
		if region := s.censusRegion(); region != nil && s.verdict.class == class && !seen[region] {
			seen[region] = true
			visit(s, region)
		}
	}
}

func (m *Model) placeLayers(file *event.Model, shares []share) {
	layers := map[int]map[string]uint64{}
	eachRegion(shares, Weights, func(s share, region *event.Region) {
		for _, tensor := range region.Tensors {
			if layer, _ := splitTensorName(tensor.Name); layer >= 0 && s.verdict.part == partModel && cmp.Or(region.File, file.Path) == file.Path {
				if layers[layer] == nil {
					layers[layer] = map[string]uint64{}
				}
				layers[layer][s.place().space.String()] += tensor.Bytes
			}
		}
	})
	if len(layers) == 0 {
		m.Sources["layers_by_space"] = "no layer's tensors were read"
		return
	}
	m.LayersBySpace, m.Sources["layers_by_space"] = map[string]int{}, "the tensors found in memory"
	for _, spaces := range layers {
		m.LayersBySpace[slices.MaxFunc(slices.Sorted(maps.Keys(spaces)), func(a, b string) int { return cmp.Compare(spaces[a], spaces[b]) })]++
	}
}

// describeCache reads the context from the attention cache's own tensors. A sliding-window layer
// keeps fewer cells than the others, and stops growing with the context.
func (m *Model) describeCache(shares []share) {
	bytesByCells := map[int64]int64{}
	types := map[string]bool{}
	eachRegion(shares, KVCache, func(s share, region *event.Region) {
		for _, tensor := range region.Tensors {
			if cells := cellsOf(tensor); s.verdict.part == partAttention && cells > 0 {
				bytesByCells[cells] += int64(tensor.Bytes)
				types[tensor.Type] = true
			}
		}
	})
	source := "no cache tensor of a known shape was read"
	if len(bytesByCells) > 0 {
		cells := slices.Max(slices.Collect(maps.Keys(bytesByCells)))
		m.ContextLength, m.KVBytesPerToken = int(cells), bytesByCells[cells]/cells
		m.KVType, source = strings.Join(slices.Sorted(maps.Keys(types)), "/"), "the cache tensors found in memory"
	}
	m.Sources["context_length"], m.Sources["kv_type"], m.Sources["kv_bytes_per_token"] = source, source, source
	if len(bytesByCells) > 1 {
		m.Sources["kv_bytes_per_token"] += ", of the layers that keep the whole context"
	}
}

// cellsOf returns how many tokens a ggml cache tensor holds, or 0.
func cellsOf(t event.Tensor) int64 {
	switch {
	case attentionTensor.MatchString(t.Name) && len(t.Shape) == 2:
		return t.Shape[1]
	case attentionTensor.MatchString(t.Name) && len(t.Shape) == 3:
		// The third dimension is the sequences, where each has a cache of its own.
		return t.Shape[1] * t.Shape[2]
	case namelessTensor.MatchString(t.Name) && len(t.Shape) >= 2:
		// Ollama puts the cells last, or first in a transposed cache of values.
		return max(t.Shape[0], t.Shape[len(t.Shape)-1])
	}
	return 0
}

// countSlots reads how many sequences have a share of the cache to themselves.
func (m *Model) countSlots(p *process, shares []share) {
	slots, source := int64(0), "the cache tensors found in memory"
	eachRegion(shares, KVCache, func(_ share, region *event.Region) {
		for _, tensor := range region.Tensors {
			if attentionTensor.MatchString(tensor.Name) && len(tensor.Shape) == 3 {
				slots = max(slots, tensor.Shape[2])
			}
		}
	})
	if slots == 0 {
		slots, _ = strconv.ParseInt(p.setup.Environment["OLLAMA_NUM_PARALLEL"], 10, 32)
		source = "OLLAMA_NUM_PARALLEL"
	}
	if slots > 1 && m.ContextLength > 0 && int64(m.ContextLength)%slots == 0 {
		m.Slots, m.Sources["slots"] = int(slots), source
	}
}

// describeTorchCache reads tensors of batch, heads, tokens and head size. It takes a token's cost from
// each by itself, since in the middle of a step some layers are longer than others, and once for each
// name, since there may be several caches.
func (m *Model) describeTorchCache(shares []share) {
	perToken, cells, types := map[string]int64{}, map[string]int64{}, map[string]bool{}
	eachRegion(shares, KVCache, func(_ share, region *event.Region) {
		for _, t := range region.Tensors {
			if len(t.Shape) == 4 && t.Shape[0]*t.Shape[2] > 0 && torchKV.MatchString(t.Name) && !strings.Contains(region.Type, "Sliding") {
				tokens := t.Shape[0] * t.Shape[2]
				perToken[t.Name], types[t.Type] = int64(t.Bytes)/tokens, true
				cells[t.Name] += tokens
			}
		}
	})
	if len(perToken) == 0 {
		return
	}
	for name, bytes := range perToken {
		m.KVBytesPerToken += bytes
		m.ContextLength = max(m.ContextLength, int(cells[name]))
	}
	m.KVType = strings.Join(slices.Sorted(maps.Keys(types)), "/")
	const source = "the cache tensors found in memory, of the layers that keep the whole context"
	m.Sources["context_length"], m.Sources["kv_type"], m.Sources["kv_bytes_per_token"] = source, source, source
}
