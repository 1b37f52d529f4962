//go:build linux

package tracer

import (
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/steps"
)

// stepState is what a session keeps about the steps of a target.
type stepState struct {
	// tracker and probes are nil until a runtime is found.
	tracker  *steps.Tracker
	probes   io.Closer
	examined map[*code.Module]bool
	// inTransformers is set once a census has found one of its models.
	inTransformers bool
	// explained is set once the stream has been told why there are no probes.
	explained bool
}

var draftFlag = regexp.MustCompile(`^(-md|-hfr?d|--.*draft.*)$`)

// stepRuntime says which runtime a file may hold, going by names. PyTorch's functions are in
// general use, so they are probed only where they are known to generate, or on request.
func (s *session) stepRuntime(t *target, module *code.Module) *steps.Runtime {
	command := t.identity.Command
	switch {
	case t.isProgram(module) && strings.HasPrefix(path.Base(module.Path), "ollama"):
		if !slices.Contains(command, "runner") || !slices.Contains(command, "--model") {
			return nil
		} else if slices.Contains(command, "--ollama-engine") {
			return steps.OllamaEngine
		}
		return steps.OllamaLlama
	case strings.HasPrefix(module.Name, "libtorch_cpu") && (s.profile || t.steps.inTransformers):
		return steps.Transformers
	case strings.Contains(module.Name, "llama"):
		return steps.Llama
	}
	return nil
}

// armSteps probes the first runtime that it finds in a target. A failure costs only the steps.
func (s *session) armSteps(t *target) {
	for _, module := range t.space {
		if t.steps.probes != nil {
			return
		}
		runtime := s.stepRuntime(t, module)
		if runtime == nil || t.steps.examined[module] {
			continue
		}
		if t.steps.examined == nil {
			t.steps.examined = map[*code.Module]bool{}
		}
		t.steps.examined[module] = true
		object, _, err := module.Object()
		if err != nil {
			continue
		}
		points, err := runtime.Points(object)
		if err == nil && len(points) == 0 {
			continue
		}
		if err == nil && process.LiveThread(t.pid) != t.pid {
			err = errors.New(noMainThread)
		}
		if err == nil {
			t.steps.probes, err = s.probes.AttachSteps(object.Path(), t.pid, points)
		}
		if err != nil {
			s.explainSteps(t, err.Error())
		} else {
			s.follow(t, runtime)
		}
	}
}

func (s *session) follow(t *target, runtime *steps.Runtime) {
	t.steps.tracker = &steps.Tracker{
		Source: runtime.Source, Memory: remote.Process(t.pid), Offset: s.offset,
		HasDraftModel: slices.ContainsFunc(t.identity.Command, draftFlag.MatchString),
		Emit:          func(clock uint64, body event.Body) { s.emitAt(clock, t.pid, body) },
	}
	s.emit(t.pid, &event.StepProbes{Source: runtime.Source})
}

// noteRuntime arms a target whose census shows a model of Transformers', and says so of one that
// holds a llama.cpp model in which nothing was found to probe.
func (s *session) noteRuntime(t *target, census *event.Census) {
	if _, found := census.Facts["transformers.PreTrainedModel"]; found && !t.steps.inTransformers {
		t.steps.inTransformers = true
		s.armSteps(t)
	}
	if census.Reader == event.GGML && len(census.Regions) > 0 && len(t.steps.examined) > 0 && t.steps.probes == nil {
		s.explainSteps(t, "no step function was found to probe, as in a static build without symbols")
	}
}

func (s *session) explainSteps(t *target, problem string) {
	if !t.steps.explained {
		t.steps.explained = true
		s.emit(t.pid, &event.StepProbes{Problem: problem})
	}
}

// endSteps emits what is pending and removes the probes.
func (s *session) endSteps(t *target) {
	if probes := t.steps.probes; probes != nil {
		t.steps.tracker.Flush()
		s.detach(probes)
	}
	t.steps = stepState{}
}
