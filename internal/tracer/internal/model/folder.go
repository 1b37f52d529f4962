package model

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

const configName = "config.json"

// readFolder describes as much as it can of a folder that has a config.json, or returns nil.
func readFolder(files opener, folder string) *event.Model {
	m, _ := readCheckpoint(files, path.Join(folder, configName))
	return m
}

// readCheckpoint describes a config.json and the weights beside it. With an error, it still gives
// what it could read.
func readCheckpoint(files opener, config string) (*event.Model, error) {
	blueprint, err := readConfig(files, config)
	if blueprint == nil {
		return nil, err
	}
	m, folder := describeConfig(blueprint), path.Dir(config)
	m.Path, m.Name = folder, path.Base(folder)
	if match := hubSnapshot.FindStringSubmatch(folder); match != nil {
		m.Name = strings.Replace(match[1], "--", "/", 1)
	}
	tensors, unread := readTensors(files, folder)
	if unread != nil {
		blueprint.Problem = event.Clip(unread.Error())
	}
	blueprint.Tensors = event.GroupTensors(tensors)
	for _, group := range blueprint.Tensors {
		addStored(m, group)
	}
	// Quantised elements are packed, so the shapes do not count the parameters.
	if blueprint.Words["quant_method"] != nil {
		m.Parameters = 0
	}
	if err == nil {
		m.Blueprint = blueprint
	}
	return m, cmp.Or(err, unread)
}

var hubSnapshot = regexp.MustCompile(`/models--([^/]+)/snapshots/[^/]+$`)

func describeConfig(b *event.Blueprint) *event.Model {
	word := func(key string) string { return cmp.Or(b.Words[key]...) }
	number := func(key string) uint64 { return uint64(cmp.Or(b.Numbers[key]...)) }
	m := &event.Model{
		Role: event.MainModel, Source: "config.json and the safetensors headers",
		Architecture: cmp.Or(word("outer_model_type"), word("model_type")), TrainedContext: int(number("max_position_embeddings")),
		Quantization: cmp.Or(word("quant_method"), word("dtype"), word("torch_dtype")),
	}
	if bits := number("quant_bits"); bits > 0 {
		m.Quantization += " " + strconv.FormatUint(bits, 10) + "-bit"
	}
	windowed := number("sliding_window") > 0 && !slices.Equal(b.Numbers["use_sliding_window"], []int64{0})
	mixed := slices.ContainsFunc(b.Words["layer_types"], func(kind string) bool { return kind != "full_attention" })
	if heads := number("num_attention_heads"); !windowed && !mixed && number("kv_lora_rank") == 0 && heads > 0 {
		m.KeyWidth = cmp.Or(number("num_key_value_heads"), heads) * cmp.Or(number("head_dim"), number("hidden_size")/heads)
		m.ValueWidth = m.KeyWidth
	}
	return m
}

var torchLayerName = regexp.MustCompile(`(?:^|\.)(?:layers|h|blocks)\.#\.`)

func addStored(m *event.Model, group event.TensorGroup) {
	if group.Bytes == 0 {
		return
	}
	bytes, elements := group.Bytes*uint64(group.Count), uint64(group.Count)
	for _, size := range group.Shape {
		elements *= uint64(size)
	}
	m.Parameters += elements
	switch {
	case len(group.Layers) > 0 && torchLayerName.MatchString(group.Name) && !strings.Contains(group.Name, "vis"):
		for _, layer := range group.Layers {
			addToLayer(m, layer, bytes/uint64(len(group.Layers)))
		}
	case strings.Contains(group.Name, "lm_head"):
		m.OutputBytes += bytes
	default:
		m.InputBytes += bytes
	}
}
