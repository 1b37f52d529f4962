//go:build linux

package tracer

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// A target's mappings are reported in one of two ways. The system call tracepoint sees every process from
// its birth, but taxes the whole machine. Probes in the target's C library and loader cost nobody else
// anything. So a target moves to those once it has settled, and the tracepoint is on only while one has not.

// settlingTime is longer than most children live.
const settlingTime = 2 * time.Second

var (
	cLibrary = regexp.MustCompile(`^(libc\.so|libc-2\.|ld-musl)`)
	loader   = regexp.MustCompile(`^ld-(linux|2\.)`)
)

// mappingState says how a target's mappings are being followed.
type mappingState struct {
	born uint64
	// probes is nil while it relies on the tracepoint. They are tried once.
	probes io.Closer
	tried  bool
	// ofCode counts its mappings of code.
	ofCode int
}

func (s *session) followSystemCalls() error {
	if s.systemCalls != nil {
		return nil
	}
	attached, err := s.probes.FollowSystemCalls()
	if err != nil {
		return fmt.Errorf("attaching the system call tracepoint: %w", err)
	}
	s.systemCalls, s.systemCallsSince = attached, bpf.Now()
	return nil
}

func (s *session) leaveSystemCalls() {
	if s.systemCalls != nil {
		_ = s.systemCalls.Close() // Closing a descriptor of ours does not fail.
		s.systemCalls = nil
	}
}

// followMappings is for a target that has had no mapping probes since a time. What it mapped before the
// tracepoint came on is read from /proc.
func (s *session) followMappings(t *target, since uint64) {
	if err := s.followSystemCalls(); err != nil {
		s.emit(t.pid, &event.Gap{Reason: err.Error()})
	}
	if since < s.systemCallsSince {
		mappings, _ := process.ReadMappings(t.pid)
		t.space = t.space.WithAll(t.files, mappings)
		s.addUnseenModels(t, modelMappings(t.files, mappings))
	}
}

// spareSystemCalls moves settled targets to probes of their own, and takes the tracepoint off if that leaves
// it no use. Holding needs it throughout.
func (s *session) spareSystemCalls(now uint64) {
	needed := s.holding
	for _, t := range s.targets {
		if !s.holding && t.surveyor != nil && now > t.mappings.born+uint64(settlingTime) {
			s.armMappings(t)
		}
		needed = needed || t.mappings.probes == nil
	}
	if !needed {
		s.leaveSystemCalls()
	}
}

// armMappings may fail, since the tracepoint does the same job.
func (s *session) armMappings(t *target) {
	// A program that has only just started may have its loader and no C library yet.
	if t.mappings.tried || !slices.ContainsFunc(t.space, func(m *code.Module) bool { return cLibrary.MatchString(m.Name) }) {
		return
	}
	t.mappings.tried = true
	if files := mappingFiles(t.space); len(files) > 0 && !t.leaderless && process.LiveThread(t.pid) == t.pid {
		t.mappings.probes, _ = s.probes.AttachMappings(t.pid, files)
	}
}

// mappingFiles gives nothing unless both calls are found in the loader and in every C library.
func mappingFiles(space code.Space) (files []bpf.MappingFile) {
	const most = 4
	for _, module := range space {
		if !cLibrary.MatchString(module.Name) && !loader.MatchString(module.Name) {
			continue
		}
		object, _, err := module.Object()
		if err != nil || len(files) == most {
			return nil
		}
		file := bpf.MappingFile{Path: object.Path()}
		for _, number := range []uint32{unix.SYS_MMAP, unix.SYS_MUNMAP} {
			places := object.AfterSystemCall(number)
			if len(places) == 0 {
				return nil
			}
			for _, place := range places {
				file.Points = append(file.Points, bpf.MappingPoint{FileOffset: place, SystemCall: number})
			}
		}
		if !slices.ContainsFunc(files, func(other bpf.MappingFile) bool { return other.Path == file.Path }) {
			files = append(files, file)
		}
	}
	return files
}

func (s *session) dropMappingProbes(t *target) {
	if t.mappings.probes != nil {
		s.probes.ForgetMappingProbes(t.pid)
		s.detach(t.mappings.probes)
		t.mappings.probes = nil
	}
}

func (s *session) file(t *target, file *bpf.FileMapping) {
	if file.Executable == 0 {
		t.preamble(file.Header.Tid).file = file.FullPath()
		return
	}
	t.space = t.space.WithNew(t.files, process.Mapping{
		Start: file.Address, End: file.Address + wholePages(file.Length), Offset: file.Offset, Path: file.FullPath(), Executable: true,
	})
	t.forgetUnmapped()
	// There is no module if the descriptor was closed meanwhile, or a seccomp filter faked the call.
	if module := t.space.Find(file.Address); module != nil && notableLibrary.MatchString(module.Name) {
		s.updateSetup(t)
		t.surveys.change(file.Header.Time)
	}
	s.armLate(t)
}

// forgetUnmapped keeps a process that maps code without end from growing its tables. No record
// tells of code being unmapped.
func (t *target) forgetUnmapped() {
	const usual = 4096
	if t.mappings.ofCode++; t.mappings.ofCode%usual != 0 {
		return
	}
	if mappings, _ := process.ReadMappings(t.pid); len(mappings) > 0 {
		t.space = slices.DeleteFunc(slices.Clone(t.space), func(m *code.Module) bool { return !mappings.IsCode(m.Start) })
	}
	gone := func(m *code.Module, _ bool) bool { return t.space.Find(m.Start) != m }
	maps.DeleteFunc(t.examined, gone)
	maps.DeleteFunc(t.steps.examined, gone)
}

func wholePages(bytes uint64) uint64 {
	size := uint64(os.Getpagesize())
	return (bytes + size - 1) / size * size
}
