package testbed

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is what a buffer holds, in llama.cpp's words.
type Kind string

// The kinds of buffer that runtimes log.
const (
	Weights          Kind = "model"
	KV               Kind = "KV"
	RecurrentState   Kind = "RS"
	Compute          Kind = "compute"
	Output           Kind = "output"
	Adapter          Kind = "LoRA"
	ProjectorCompute Kind = "projector compute"
)

// Buffer names the buffers of one kind and one ggml buffer type, such as
// CUDA0, CUDA_Host, CPU, CPU_Mapped or CPU_REPACK.
type Buffer struct {
	Type string
	Kind Kind
}

// Size is the sum of one or more rounded figures in a log.
type Size struct {
	MiB       float64
	Tolerance float64 // the most that rounding can have moved MiB
}

// Matches reports whether the log could have given this size for that many bytes.
func (s Size) Matches(bytes uint64) bool {
	const floatError = 1e-9
	return math.Abs(float64(bytes)/(1<<20)-s.MiB) <= s.Tolerance+floatError
}

// Plus returns the sum of two sizes.
func (s Size) Plus(other Size) Size { return Size{s.MiB + other.MiB, s.Tolerance + other.Tolerance} }

// Sizes is what a runtime says it has allocated.
type Sizes map[Buffer]Size

// Total sums one kind over the given buffer types, or over all if none is given.
func (s Sizes) Total(kind Kind, types ...string) Size {
	var total Size
	for buffer, size := range s {
		if buffer.Kind == kind && (len(types) == 0 || slices.Contains(types, buffer.Type)) {
			total = total.Plus(size)
		}
	}
	return total
}

var llamaBufferLine = regexp.MustCompile(`(\w+): +(\S+) +(model|KV|RS|compute|output|LoRA) buffer size = +([0-9.]+) MiB`)

// ParseLlamaLog sums the buffers of every model in a llama.cpp log.
func ParseLlamaLog(log string) Sizes {
	sizes := Sizes{}
	for load := range strings.SplitSeq(log, "llama_model_loader: loaded meta data") {
		loaded := parseLlamaLoad(load)
		if loaded.Total(Weights).MiB == 0 {
			continue // a dry run of --fit, which has logged compute buffers that it never took
		}
		for buffer, size := range loaded {
			sizes[buffer] = sizes[buffer].Plus(size)
		}
	}
	return sizes
}

func parseLlamaLoad(log string) Sizes {
	sizes := Sizes{}
	for _, match := range llamaBufferLine.FindAllStringSubmatch(log, -1) {
		function, buffer, size := match[1], Buffer{match[2], Kind(match[3])}, parseSize(match[4], 1)
		if function == "alloc_compute_meta" {
			buffer.Kind = ProjectorCompute
		}
		switch buffer.Kind {
		case Compute, ProjectorCompute, Output:
			sizes[buffer] = size // reserved again, in place of the last
		default:
			sizes[buffer] = sizes[buffer].Plus(size)
		}
	}
	return sizes
}

var (
	ollamaEngineLine = regexp.MustCompile(`msg="(model weights|kv cache|compute graph)" device=(\S+) size="([0-9.]+) (B|KiB|MiB|GiB)"`)
	ollamaKinds      = map[string]Kind{"model weights": Weights, "kv cache": KV, "compute graph": Compute}
	ollamaUnits      = map[string]float64{"B": 1.0 / (1 << 20), "KiB": 1.0 / (1 << 10), "MiB": 1, "GiB": 1 << 10}
)

func parseOllamaEngineLog(log string) Sizes {
	sizes := Sizes{}
	for _, match := range ollamaEngineLine.FindAllStringSubmatch(log, -1) {
		sizes[Buffer{match[2], ollamaKinds[match[1]]}] = parseSize(match[3], ollamaUnits[match[4]])
	}
	return sizes
}

var (
	whisperLine  = regexp.MustCompile(`(total size|kv|compute buffer)[ a-z()]*= +([0-9.]+) MB`)
	whisperKinds = map[string]Kind{"total size": Weights, "kv": KV, "compute buffer": Compute}
)

func parseWhisperLog(log string) Sizes {
	const megabyte = 1e6 / (1 << 20)
	sizes := Sizes{}
	for _, match := range whisperLine.FindAllStringSubmatch(log, -1) {
		buffer := Buffer{"CPU", whisperKinds[match[1]]}
		sizes[buffer] = sizes[buffer].Plus(parseSize(match[2], megabyte))
	}
	return sizes
}

// parseSize reads a decimal figure whose unit is unitMiB.
func parseSize(figure string, unitMiB float64) Size {
	value, _ := strconv.ParseFloat(figure, 64) // the callers' patterns admit only numbers
	_, decimals, _ := strings.Cut(figure, ".")
	return Size{value * unitMiB, math.Pow10(-len(decimals)) / 2 * unitMiB}
}
