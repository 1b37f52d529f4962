//go:build linux

package tracer

import (
	"syscall"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/ggml"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/model"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/stack"
)

// preamble is what a probe sent ahead of a call.
type preamble struct {
	memory stack.Copy
	// file is the path that an mmap mapped.
	file string
}

func (s *session) handle(record bpf.Record) {
	header := record.Header()
	switch header.Kind {
	case bpf.KindFork:
		s.fork(record.Lifecycle())
		return
	case bpf.KindExec:
		s.exec(record.Lifecycle())
		return
	case bpf.KindHeld:
		// The record that needed the hold came first, so the probes are on by now.
		s.probes.Holds().Release(int(header.Pid))
		return
	}

	t := s.targets[int(header.Pid)]
	if t == nil {
		return
	}
	switch header.Kind {
	case bpf.KindCall:
		s.call(t, record)
	case bpf.KindStep:
		if t.steps.tracker != nil {
			t.steps.tracker.Handle(record)
		}
	case bpf.KindMemory:
		t.preamble(header.Tid).memory.Add(record.Memory())
	case bpf.KindCursor:
		t.preamble(header.Tid).memory.Cursor = *record.Cursor()
	case bpf.KindPythonCode:
		if t.stacks.Python != nil {
			t.stacks.Python.Learn(record.PythonCode())
		}
	case bpf.KindFile:
		s.file(t, record.File())
	case bpf.KindThreadExit:
		t.decoder.ForgetThread(header.Tid)
		t.stacks.ForgetThread(header.Tid)
		delete(t.ahead, header.Tid)
	case bpf.KindLeaderExit:
		t.leaderless = true
		s.dropMappingProbes(t)
		s.followMappings(t, header.Time)
		if len(t.armed) > 0 && !s.probes.OutliveMainThread() {
			s.emit(t.pid, &event.Gap{Reason: noMainThread})
		}
	case bpf.KindExit:
		s.noteLost(t, record.Lifecycle().Lost)
		status := syscall.WaitStatus(record.Lifecycle().Status)
		how := &event.Exit{Code: status.ExitStatus(), OOMKilled: record.Lifecycle().OomKilled}
		if status.Signaled() {
			how.Code, how.Signal = 128+int(status.Signal()), int(status.Signal())
		}
		s.exit(t, header.Time, how)
	}
}

func (t *target) preamble(tid uint32) *preamble {
	if t.ahead[tid] == nil {
		t.ahead[tid] = &preamble{}
	}
	return t.ahead[tid]
}

func (s *session) call(t *target, record bpf.Record) {
	header := record.Header()
	ahead := t.ahead[header.Tid]
	if ahead == nil {
		ahead = &noPreamble
	} else {
		delete(t.ahead, header.Tid)
	}
	if probe.IsWork(record.Call()) {
		s.workCall(t, record, ahead)
		return
	}
	call := t.decoder.Decode(record.Call())
	if call == nil || call.Memory == event.HostMemory && !t.concernsModel(call, record.Call(), ahead) {
		t.stacks.Unwind(t.space, record, &ahead.memory)
		return
	}
	call.Stack = t.stacks.Resolve(t.space, record, &ahead.memory)

	switch call.Op {
	case event.CreateBuffer:
		s.findMappingUnder(t, call)
	case event.CreateContext, event.RetainPrimary:
		// CUDA has read its environment by now.
		s.updateSetup(t)
	case event.Free, event.UnmapPhysical, event.FreeBuffer:
		if t.released != nil {
			t.released[call.Address] = true
		}
	}
	// The next census is news even if it equals the last: the same address may be a new allocation.
	delete(t.latest, string(event.GGML))
	delete(t.latest, string(event.Torch))
	t.surveys.change(header.Time)
	if call.Memory == event.DeviceMemory && call.Op != event.TakeTensor && call.Op != event.ReturnTensor {
		s.describePools(t)
		s.sampling.change(header.Time)
	}
	s.emitAt(header.Time, t.pid, call)
}

var noPreamble preamble

// concernsModel completes a call on host memory, and reports whether it is worth an event.
func (t *target) concernsModel(call *event.Call, record *bpf.Call, ahead *preamble) bool {
	isCode := func(address uint64) bool { return t.space.Find(address) != nil }
	switch call.Op {
	case event.TakeTensor, event.ReturnTensor:
		return true
	case event.MapFile:
		call.Label, call.Bytes = ahead.file, wholePages(call.Bytes)
		isModel := model.IsFile(t.files, call.Label)
		if isModel && call.Code == 0 {
			t.models.add(process.Mapping{Start: call.Address, End: call.Address + call.Bytes, Path: call.Label})
		}
		return isModel
	case event.UnmapFile:
		call.Bytes = wholePages(call.Bytes)
		return t.models.remove(call.Address, call.Address+call.Bytes)
	case event.CreateBuffer:
		call.Label, call.Handle = t.bufferType(call.Handle, isCode), 0
		if call.Bytes == 0 || !ggml.IsHostType(call.Label) {
			return false
		}
		t.buffers[call.Address] = true
		return true
	}
	// A free by address can be of anything that ggml allocated.
	isBuffer := t.buffers[call.Address]
	if header, valid := ggml.ParseHeader(ahead.memory.From(record.Args[0]), isCode); valid && call.Address == 0 {
		call.Address, isBuffer = header.Context, ggml.IsHostType(t.bufferType(header.Type, isCode))
	}
	delete(t.buffers, call.Address)
	return isBuffer
}

func (t *target) noteBuffers(census *event.Census) {
	for _, region := range census.Regions {
		if region.Kind == event.Buffer && region.Memory == event.HostMemory {
			t.buffers[region.Address] = true
		}
	}
}

// bufferType remembers names, since the last buffers are freed just before the process exits.
func (t *target) bufferType(address uint64, isCode func(uint64) bool) string {
	const remembered = 1024
	if t.bufferTypes[address] == "" {
		if len(t.bufferTypes) == remembered {
			clear(t.bufferTypes)
		}
		t.bufferTypes[address] = ggml.TypeName(remote.Process(t.pid), address, isCode)
	}
	return t.bufferTypes[address]
}
