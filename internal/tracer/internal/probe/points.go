package probe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/torch"
)

// Library is a kind of file that gets probes.
type Library uint8

// The kinds of file.
const (
	Driver Library = iota + 1
	Runtime
	GGML
	HIP
	// Torch is probed for its failures only, and TorchTensors for every tensor too.
	Torch
	TorchTensors
	// GGMLBesideCopy is ggml in a process whose executable has a copy of its own.
	GGMLBesideCopy
)

// DrivesDevice reports whether the library is a driver or a runtime.
func (l Library) DrivesDevice() bool { return l == Driver || l == Runtime || l == HIP }

// HeldPrefixes begin the names of the files whose first calls must not be missed.
var HeldPrefixes = []string{"libcuda", "libggml-base", "libamdhip64", "libc10.so"}

// Classify says what a file may hold, going by its name, or returns 0. An executable, or a library
// built on ggml, may have ggml linked in.
func Classify(name string, executable bool) Library {
	switch {
	case strings.HasPrefix(name, "libcuda.so"):
		return Driver
	case strings.Contains(name, "cudart"):
		return Runtime
	case strings.HasPrefix(name, "libamdhip64"):
		return HIP
	case torch.CoreLibrary.MatchString(name):
		return Torch
	case executable || mayHoldGGML.MatchString(name):
		return GGML
	}
	return 0
}

var mayHoldGGML = regexp.MustCompile(`ggml(-base)?[.-]?(so|[0-9a-f]{8})|llama|whisper|stable-diffusion|koboldcpp`)

// Points finds the library's functions in a file. missing names those that it does not have.
func (l Library) Points(object *code.Object) (_ []bpf.Point, missing []string) {
	var found points
	for index, r := range rows {
		if !l.includes(r.library) {
			continue
		}
		for symbol := range strings.FieldsSeq(r.symbols) {
			if !found.add(object, symbol, r.cookie(index)) {
				missing = append(missing, symbol)
			}
		}
	}
	return found, missing
}

func (l Library) includes(other Library) bool {
	return l == other || l == GGMLBesideCopy && other == GGML || l == TorchTensors && other == Torch
}

type points []bpf.Point

func (p *points) add(object *code.Object, symbol string, cookie bpf.Cookie) (found bool) {
	offset, found := object.EntryOffset(symbol)
	// Two names for one function must not count its calls twice.
	if found && !slices.ContainsFunc(*p, func(other bpf.Point) bool { return other.FileOffset == offset }) {
		*p = append(*p, bpf.Point{FileOffset: offset, Cookie: cookie})
	}
	return found
}

// ByExits has the points' returns seen at their return instructions, where those can be found. It
// returns the names of the functions that still need a return probe.
func ByExits(object *code.Object, points []bpf.Point) (left []string) {
	for i, point := range points {
		if !point.HasReturnProbe() {
			continue
		}
		if points[i].Exits = object.Exits(point.FileOffset); len(points[i].Exits) > 0 {
			continue
		}
		if r := workRowOf(point.Cookie.Row); r != nil {
			left = append(left, r.name)
		} else {
			left = append(left, rows[point.Cookie.Row].name())
		}
	}
	return slices.Compact(left)
}
