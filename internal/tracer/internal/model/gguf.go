// Package model finds the model files that a process uses and reads their headers.
package model

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Limits, each far above any published model's.
const (
	maxLayers = 4096
	maxShards = 1024
)

// header is what a GGUF file, with its other shards, says of itself.
type header struct {
	event.Model
	tensorBytes map[string]uint64
}

var (
	shardName = regexp.MustCompile(`^(.*)-(\d{5})-of-(\d{5})\.gguf$`)
	layerName = regexp.MustCompile(`^blk\.(\d+)\.`)
)

// firstShard returns the path of the shard that holds a split model's metadata.
func firstShard(path string) string { return shardName.ReplaceAllString(path, "$1-00001-of-$3.gguf") }

// shardsOf lists the files of a model, given the first.
func shardsOf(first string) []string {
	shards := []string{first}
	if match := shardName.FindStringSubmatch(first); match != nil {
		count, _ := strconv.Atoi(match[3])
		for i := 2; i <= min(count, maxShards); i++ {
			shards = append(shards, fmt.Sprintf("%s-%05d-of-%s.gguf", match[1], i, match[3]))
		}
	}
	return shards
}

// IsFile reports whether a path names model weights. Ollama's have no extension.
func IsFile(files *process.Files, path string) bool {
	return strings.HasSuffix(path, ".safetensors") || isGGUF(files, path)
}

func isGGUF(files opener, path string) bool {
	if strings.HasSuffix(path, ".gguf") {
		return true
	}
	// Reading a pseudo-file can consume what it holds.
	if !filepath.IsAbs(path) || pseudoFile.MatchString(path) {
		return false
	}
	file, err := files.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	if info, err := file.Stat(); err != nil || info.Size() < int64(len(magic)) {
		return false
	}
	_, _ = file.ReadAt(magic[:], 0)
	return string(magic[:]) == "GGUF"
}

var pseudoFile = regexp.MustCompile(`^/(proc|sys)/`)

func parse(file *os.File) (parsed *parser.GGUFFile, err error) {
	defer file.Close()
	if err := checkGGUFLimits(file); err != nil {
		return nil, err
	}
	// Unmapped, the parser makes three system calls for each word of the vocabulary. A file that
	// shrinks meanwhile must cost a panic, not the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	parsed, err = parser.ParseGGUFFile(process.PathOf(file), parser.SkipLargeMetadata(), parser.UseMMap())
	if err != nil && strings.HasPrefix(err.Error(), "open mmap file") {
		return parser.ParseGGUFFile(process.PathOf(file), parser.SkipLargeMetadata())
	}
	return parsed, err
}

func refuseGGUF(path string, cause any) error {
	return fmt.Errorf("%s is truncated, or its GGUF header is damaged (%v); download it again", path, cause)
}

func readHeader(files opener, path string) (h *header, err error) {
	// The parser's accessors panic on a value of the wrong type.
	defer func() {
		if cause := recover(); cause != nil {
			h, err = nil, refuseGGUF(path, cause)
		}
	}()
	shards := shardsOf(path)
	h = &header{tensorBytes: map[string]uint64{}}
	var tensors []event.Tensor
	for i, shard := range shards {
		file, err := files.Open(shard)
		if errors.Is(err, fs.ErrNotExist) && len(shards) > 1 {
			return nil, fmt.Errorf("the shard %s is missing; put all %d in one folder", shard, len(shards))
		} else if err != nil {
			return nil, err
		}
		parsed, err := parse(file)
		if err != nil {
			return nil, refuseGGUF(shard, err)
		}
		if count, split := parsed.Header.MetadataKV.Get("split.count"); split && ggufNumber(count) > int64(len(shards)) {
			return nil, fmt.Errorf("%s is one of %d shards; keep their names, such as model-00001-of-%05[2]d.gguf", shard, ggufNumber(count))
		}
		if i == 0 {
			h.describe(parsed)
		}
		if len(tensors)+len(parsed.TensorInfos) > maxGGUFTensors {
			return nil, refuseGGUF(path, fmt.Sprintf("its shards have over %d tensors", maxGGUFTensors))
		}
		for _, tensor := range parsed.TensorInfos {
			if len(tensor.Name) > maxTensorNameBytes {
				return nil, refuseGGUF(shard, fmt.Sprintf("a tensor's name has over %d bytes", maxTensorNameBytes))
			}
			h.add(tensor)
			tensors = append(tensors, ggufTensor(tensor))
		}
		// Given a shard's real name, the parser reads the others too.
		if len(parsed.SplitSizes) > 1 {
			break
		}
	}
	h.Blueprint.Tensors = event.GroupTensors(tensors)
	return h, nil
}

func (h *header) describe(file *parser.GGUFFile) {
	metadata, shape := file.Metadata(), file.Architecture()
	h.Name, h.Architecture, h.Quantization = event.Clip(metadata.Name), event.Clip(metadata.Architecture), metadata.FileTypeDescriptor
	h.Blueprint = &event.Blueprint{Format: event.GGUF, Numbers: ggufNumbers(file, metadata.Architecture)}
	h.TrainedContext = int(shape.MaximumContextLength)
	h.Role = map[string]event.Role{"adapter": event.Adapter, "projector": event.Projector}[metadata.Type]

	uneven := shape.AttentionSlidingWindow > 0 || shape.AttentionKeyValueLORARank > 0 || shape.AttentionRecurrent || shape.AttentionHybrid ||
		len(slices.Compact(slices.Clone(shape.AttentionHeadCountKVs))) > 1
	if !uneven {
		h.KeyWidth = shape.AttentionHeadCountKV * uint64(shape.AttentionKeyLength)
		h.ValueWidth = shape.AttentionHeadCountKV * uint64(shape.AttentionValueLength)
	}
}

func (h *header) add(tensor parser.GGUFTensorInfo) {
	bytes := tensor.Bytes()
	h.tensorBytes[tensor.Name] = bytes
	h.Parameters += tensor.Elements()
	match := layerName.FindStringSubmatch(tensor.Name)
	if match == nil {
		if strings.HasPrefix(tensor.Name, "output") {
			h.OutputBytes += bytes
		} else {
			h.InputBytes += bytes
		}
		return
	}
	layer, _ := strconv.Atoi(match[1])
	addToLayer(&h.Model, layer, bytes)
}

func addToLayer(m *event.Model, layer int, bytes uint64) {
	layer = min(layer, maxLayers)
	for len(m.LayerBytes) <= layer {
		m.LayerBytes = append(m.LayerBytes, 0)
	}
	m.LayerBytes[layer] += bytes
}
