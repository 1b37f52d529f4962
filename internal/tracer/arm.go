//go:build linux

package tracer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/ggml"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

const noMainThread = "its calls are not traced since its main thread exited: the kernel ties probes to that thread"

// maxArmed bounds the files that are probed in one process. A server has about five.
const maxArmed = 64

// arm puts probes on the libraries of a target that have none yet. late means that the process may
// have called into them already, since it was first watched.
func (s *session) arm(t *target, late bool) error {
	var errs []error
	for _, module := range t.space {
		if t.examined[module] {
			continue
		}
		t.examined[module] = true
		library := probe.Classify(module.Name, t.isProgram(module))
		if library == 0 {
			continue
		}
		if err := s.armModule(t, module, library, late); err != nil {
			errs = append(errs, fmt.Errorf("probing %s in process %d: %w", module.Name, t.pid, err))
		}
	}
	s.armSteps(t)
	return errors.Join(errs...)
}

func (t *target) isProgram(module *code.Module) bool {
	return module.Path == strings.TrimSuffix(t.identity.Executable, " (deleted)")
}

func (s *session) armModule(t *target, module *code.Module, library probe.Library, late bool) error {
	object, _, err := module.Object()
	if err != nil && library == probe.GGML {
		// Most such files hold no ggml, and a census does without the probes.
		return nil
	}
	if err != nil {
		return err
	}
	if library == probe.Torch && s.tensors {
		library = probe.TorchTensors
	}
	if library == probe.GGML && slices.ContainsFunc(t.space, func(m *code.Module) bool { return t.isProgram(m) && mentions(m, ggml.BufferMarker) }) {
		library = probe.GGMLBesideCopy
	}
	points, _ := library.Points(object)
	if len(points) == 0 {
		return nil
	}
	s.describePython(t)
	s.describePools(t)
	armed := t.armed[object] != nil
	if t.leaderless || process.LiveThread(t.pid) != t.pid {
		if !armed {
			s.emit(t.pid, &event.Gap{Reason: noMainThread})
		}
		return nil
	}
	if !armed && len(t.armed) == maxArmed {
		return fmt.Errorf("%d of its files have probes already, which is the limit", maxArmed)
	}
	if !armed {
		if t.armed[object], err = s.probes.Attach(object.Path(), t.pid, s.safe(t, object, points)); err != nil {
			delete(t.armed, object)
			return err
		}
	}
	if late && !armed && (library == probe.Driver || library == probe.HIP) {
		s.emit(t.pid, &event.Gap{Reason: "it loaded " + module.Name + " a moment before probes could be put on it", Momentary: true})
	}
	if s.profile && library.DrivesDevice() {
		return s.armProfile(t, object)
	}
	return nil
}

// safe keeps return probes from where they would do harm. They replace a return address, which a C++
// exception cannot pass, and on some kernels they make a system call that seccomp filters punish.
func (s *session) safe(t *target, object *code.Object, points []bpf.Point) []bpf.Point {
	if !slices.ContainsFunc(points, bpf.Point.HasReturnProbe) || !object.MayThrow() && !returnProbesTripSeccomp() {
		return points
	}
	left := probe.ByExits(object, points)
	if len(left) == 0 || !returnProbesTripSeccomp() || !process.UnderSeccomp(t.pid) {
		return points
	}
	s.emit(t.pid, &event.Gap{Reason: strings.Join(left, ", ") + " cannot be traced: on this kernel a return probe makes a system call " +
		"that the process's seccomp filter may punish; a later kernel update lifts this"})
	return slices.DeleteFunc(points, bpf.Point.HasReturnProbe)
}

// armLate is arm for a process that is being traced already, where a failure must not end the trace.
func (s *session) armLate(t *target) {
	if err := s.arm(t, !s.holding); err != nil {
		s.emit(t.pid, &event.Gap{Reason: err.Error()})
	}
}

func (s *session) disarm(t *target) {
	for _, probes := range t.armed {
		s.detach(probes)
	}
	clear(t.armed)
	s.dropMappingProbes(t)
}
