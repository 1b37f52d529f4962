//go:build linux

package tracer

import (
	"io"
	"syscall"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/stack"
)

// target is one program in one process. An exec replaces it.
type target struct {
	pid      int
	identity event.Process
	files    *process.Files
	space    code.Space
	latest   latest
	lost     uint64
	activity activity
	// leaderless is set once the main thread has exited.
	leaderless bool

	// armed holds the probes, which last through an exec.
	armed map[*code.Object]io.Closer
	// examined holds the modules that need no more probes.
	examined map[*code.Module]bool
	decoder  *probe.Decoder
	stacks   *stack.Resolver
	// ahead holds, for each thread, the records that belong to its next call.
	ahead map[uint32]*preamble

	// buffers holds the addresses of the live ggml buffers on the host that are known.
	buffers map[uint64]bool
	// bufferTypes names ggml's buffer types by address.
	bufferTypes map[uint64]string
	models      mappedModels
	mappings    mappingState

	// surveyor is nil while the process shares its parent's memory.
	surveyor *surveyor
	surveys  schedule
	// released holds the addresses given back while a survey runs.
	released map[uint64]bool
	torch    torchState
	profile  profileState
	steps    stepState
	readings readings
}

// announce adds a target and tells the stream.
func (s *session) announce(pid int, clock uint64, identity event.Process, files *process.Files) *target {
	t := &target{
		pid: pid, identity: identity, files: files, latest: latest{}, buffers: map[uint64]bool{}, bufferTypes: map[uint64]string{},
		armed: map[*code.Object]io.Closer{}, examined: map[*code.Module]bool{}, ahead: map[uint32]*preamble{},
		decoder: probe.NewDecoder(!identity.Preexisting), stacks: stack.NewResolver(s.stacks, s.probes),
		surveyor: newSurveyor(pid, identity.Parent, files),
		// Most children are gone before their first survey would be due.
		surveys: schedule{began: clock, ended: clock}, mappings: mappingState{born: clock},
	}
	s.targets[pid] = t
	s.emitAt(clock, pid, &identity)
	return t
}

// adopt starts watching a process that is running already.
func (s *session) adopt(pid int) error {
	if err := checkAccess(pid); err != nil {
		return err
	}
	if err := s.followSystemCalls(); err != nil {
		return err
	}
	files := process.NewFiles(pid, nil)
	mappings, err := process.ReadMappings(pid)
	if err != nil {
		return err
	}
	models := modelMappings(files, mappings)
	var low, high uint64
	if len(models) > 0 {
		low, high = models[0].Start, models[len(models)-1].End
	}
	if err := s.probes.Watch(pid, low, high); err != nil {
		return err
	}
	// What it mapped or became before the watch began was reported by nobody.
	if mappings, err = process.ReadMappings(pid); err != nil || len(mappings) == 0 {
		s.probes.Unwatch(pid)
		return syscall.ESRCH
	}
	identity := process.Describe(pid)
	identity.Preexisting = true
	// The time of adoption has parents surveyed before their children.
	t := s.announce(pid, bpf.Now(), identity, files)
	t.space = t.space.WithAll(files, mappings)
	s.addUnseenModels(t, modelMappings(files, mappings))
	if c := containerOf(pid); c != nil {
		s.emit(pid, c)
	}
	s.updateSetup(t)
	s.armMappings(t)
	return s.arm(t, false)
}

func (s *session) fork(record *bpf.Lifecycle) {
	pid, parent := int(record.Header.Pid), s.targets[int(record.Parent)]
	// llmtrace's own child is announced when it becomes the command.
	if parent == nil || s.targets[pid] != nil {
		return
	}
	identity := parent.identity
	identity.Parent, identity.Preexisting, identity.Forked = parent.pid, false, true
	t := s.announce(pid, record.Header.Time, identity, process.NewFiles(pid, parent.files))
	t.space, t.models = parent.space, parent.models.forChild()
	if record.SharesMemory {
		// The parent's probes fire in it, and probes of its own would fire in the parent.
		t.surveyor = nil
		return
	}
	s.followMappings(t, record.Header.Time)
	s.updateSetup(t)
	s.armLate(t)
}

func (s *session) exec(record *bpf.Lifecycle) {
	pid := int(record.Header.Pid)
	identity, old := process.Describe(pid), s.targets[pid]
	identity.Forked = false
	var inherited *process.Files
	if old != nil {
		inherited, identity.Parent = old.files, old.identity.Parent
		s.endSteps(old)
		s.endProfile(old, record.Header.Time)
		s.dropMappingProbes(old)
	}
	t := s.announce(pid, record.Header.Time, identity, process.NewFiles(pid, inherited))
	if old != nil && record.NewLeader {
		// Probes are tied to the thread that led the process. Until they are gone they may still
		// fire, so new ones must wait.
		for _, probes := range old.armed {
			_ = probes.Close()
		}
	} else if old != nil {
		t.armed = old.armed
	}
	if old != nil {
		t.lost = old.lost
	}
	s.followMappings(t, record.Header.Time)
	// The kernel maps the executable and the loader itself, so no record tells of them.
	mappings, _ := process.ReadMappings(pid)
	t.space = t.space.WithAll(t.files, mappings)
	s.updateSetup(t)
	s.armLate(t)
}

func (s *session) exit(t *target, clock uint64, how *event.Exit) {
	s.endSteps(t)
	s.endProfile(t, clock)
	s.emitAt(clock, t.pid, how)
	s.disarm(t)
	delete(s.targets, t.pid)
}

func (s *session) updateSetup(t *target) {
	setup := readSetup(t.pid, t.space)
	if known, ok := t.latest.of(setup).(*event.Setup); ok && setup.Environment == nil {
		// The process has exited.
		setup.Environment = known.Environment
	}
	if t.latest.isNews(setup) {
		s.emit(t.pid, setup)
	}
}
