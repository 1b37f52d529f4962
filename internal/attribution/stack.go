package attribution

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Parts that both stacks and bookkeeping can show.
const (
	partModel     = "model"
	partAdapter   = "adapter"
	partProjector = "projector"
	partAttention = "attention cache"
	partRecurrent = "recurrent state"
	partCompute   = "compute buffers"
	partPool      = "scratch pool"
	partOutput    = "output buffer"
)

// stackRule says what memory taken beneath a function, or inside a library, is for.
type stackRule struct {
	function, module *regexp.Regexp
	class            Class
	part             string
}

func beneath(function string, class Class, part string) stackRule {
	return stackRule{function: regexp.MustCompile(function), class: class, part: part}
}

func inside(module string, class Class, part string) stackRule {
	return stackRule{module: regexp.MustCompile(module), class: class, part: part}
}

// stackRules are tried on each frame from the innermost outwards, and the first match decides.
var stackRules = []stackRule{
	inside(`^libcublas`, Workspace, "cuBLAS"),
	beneath(`^cublas(Lt)?Create`, Workspace, "cuBLAS"),
	inside(`^libcudnn`, Workspace, "cuDNN"),
	inside(`^libnccl`, Workspace, "NCCL"),
	beneath(`^nccl[A-Z]`, Workspace, "NCCL"),

	beneath(`^ggml_cuda_pool_|^ggml_backend_(sched_)?graph_compute`, Workspace, partPool),
	beneath(`^ggml_gallocr_|^ggml_backend_sched_(reserve|alloc_graph)|^llama_context::graph_reserve$`, Workspace, partCompute),
	beneath(`^llama_(context::)?output_reserve$`, Workspace, partOutput),
	beneath(`^llama_model_loader::load_all_data$`, Workspace, "upload staging"),
	beneath(`^llama_(memory_recurrent|kv_cache_recurrent)::`, KVCache, partRecurrent),
	beneath(`^(llama_kv_cache\w*::|(llama|whisper)_kv_cache_init$)`, KVCache, partAttention),
	beneath(`^llama_(adapter_lora_init|lora_adapter_init|adapter_cvec::)`, Weights, partAdapter),
	beneath(`^clip_(model_loader::load_tensors|init|model_load)$`, Weights, partProjector),
	beneath(`^(llama_model\w*::load_tensors|llm_load_tensors|whisper_model_load)$`, Weights, partModel),
}

// stack is a call stack with what it shows. A nil stack shows nothing.
type stack struct {
	*event.Stack
	verdict *verdict
	label   string
	// recent is the account that it last used, which spares most calls a look-up.
	recent *account
}

func newStack(defined *event.Stack) *stack {
	s := &stack{Stack: defined, verdict: unclassified, label: tellingFrame(defined.Frames)}
	for _, frame := range defined.Frames {
		for _, rule := range stackRules {
			if rule.function != nil && rule.function.MatchString(frame.Function) || rule.module != nil && rule.module.MatchString(frame.Module) {
				s.verdict = &verdict{class: rule.class, part: rule.part, strength: byStack, source: "called from " + frameName(frame)}
				return s
			}
		}
	}
	return s
}

var poolVerdict = &verdict{class: Workspace, part: partPool, strength: byStack, source: "cuMemCreate called from ggml's CUDA backend"}

func (s *stack) verdictFor(c *event.Call) *verdict {
	switch {
	case s == nil:
		return unclassified
	case s.verdict == unclassified && c.Op == event.CreatePhysical && len(s.Frames) > 0 && strings.HasPrefix(s.Frames[0].Module, "libggml-cuda"):
		return poolVerdict
	}
	return s.verdict
}

// plumbing matches the functions that every allocation passes through.
var plumbing = regexp.MustCompile(`^(cuda[A-Z]|cu[A-Z]|hip[A-Z]|mmap|ggml_(backend|gallocr|cuda_device_malloc|cuda_host_malloc|vbuffer)|alloc_tensor_range|llama_mmap|std::|c10::|at::)`)

var plumbingModule = regexp.MustCompile(`^lib(c\.|cuda)`)

// tellingFrame names a stack by its first frame of Python outside PyTorch, or else its first that is no plumbing.
func tellingFrame(frames []event.Frame) string {
	for _, telling := range []func(event.Frame) bool{
		func(f event.Frame) bool { return f.Module == event.PythonModule && !insideTorch.MatchString(f.File) },
		func(f event.Frame) bool { return f.Module == event.PythonModule },
		func(f event.Frame) bool {
			return f.Function != "" && !plumbing.MatchString(f.Function) && !plumbingModule.MatchString(f.Module)
		},
		func(f event.Frame) bool { return f.Function != "" && !strings.HasPrefix(f.Module, "libc.") },
		func(f event.Frame) bool { return true },
	} {
		for _, frame := range frames {
			if telling(frame) {
				return frameName(frame)
			}
		}
	}
	return ""
}

func frameName(f event.Frame) string {
	switch {
	case f.Function != "" && f.File != "":
		return fmt.Sprintf("%s:%d %s", path.Base(f.File), f.Line, f.Function)
	case f.Function != "":
		return f.Function
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", f.Module, f.Offset)
	}
	return "generated code"
}

func (s *stack) describe(call string) (label string, frames []event.Frame, truncated bool) {
	switch {
	case s != nil && len(s.Frames) > 0:
		return s.label, s.Frames, s.Truncated
	case call == "":
		return "found in place; no call was seen", []event.Frame{}, false
	}
	return call + ", whose stack was shed under load", []event.Frame{}, true
}

func (s *stack) id() event.StackID {
	if s == nil {
		return 0
	}
	return s.ID
}
