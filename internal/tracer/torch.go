//go:build linux

package tracer

import (
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/python"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/torch"
)

// refreshPace is for following a cache between surveys.
var refreshPace = pace{idle: 200 * time.Millisecond, slowest: 800 * time.Millisecond, rest: 20}

// torchState is what a session keeps about the PyTorch in a target.
type torchState struct {
	// published is the last census in the stream, whole.
	published *event.Census
	refreshes schedule
	// following is set while a refresh has a cache to follow.
	following  bool
	poolsKnown bool
	poolTries  int
}

// describePython has the probes take Python stacks. It is called as a library is probed, since by
// then the interpreter has been loaded whole. With an unknown one, stacks stay native.
func (s *session) describePython(t *target) {
	if t.stacks.Python != nil {
		return
	}
	interpreter, err := python.Find(t.space, remote.Process(t.pid))
	if err == nil && s.probes.DescribePython(t.pid, interpreter.ForProbes()) == nil {
		t.stacks.Python = python.NewStacks(interpreter)
	}
}

// describePools lets the probes measure the largest free block at an out-of-memory error. The pools
// appear as PyTorch starts CUDA, and another allocator never has any.
func (s *session) describePools(t *target) {
	const maxTries = 32
	if t.torch.poolsKnown || t.torch.poolTries == maxTries || !torch.UsesCUDA(t.space) {
		return
	}
	t.torch.poolTries++
	mappings, _ := process.ReadMappings(t.pid)
	if pools, found := torch.Pools(t.space, remote.Guarded{Memory: remote.Process(t.pid), Mappings: mappings}); found {
		t.torch.poolsKnown = s.probes.DescribePools(t.pid, pools) == nil
	}
}

// startRefresh reads again the caches that a process's last survey found, if that is due.
func (s *session) startRefresh(now uint64) {
	for _, t := range s.targets {
		if s.surveying || !t.torch.following || !t.torch.refreshes.due(now, refreshPace) {
			continue
		}
		s.surveying = true
		t.torch.refreshes.begin(now)
		t.released = map[uint64]bool{}
		s.aside(func() func() {
			bodies := t.surveyor.refresh()
			ended := bpf.Now()
			return func() {
				s.surveying = false
				if s.targets[t.pid] != t {
					return
				}
				news := s.publish(t, bodies, now, ended)
				t.torch.refreshes.end(ended, news)
				if bodies == nil || news {
					t.surveys.change(ended)
				}
			}
		})
	}
}

// amend gives a census of PyTorch as its difference from the one before.
func (t *torchState) amend(body event.Body) event.Body {
	census, is := body.(*event.Census)
	if !is || census.Reader != event.Torch {
		return body
	}
	previous := t.published
	if t.published = census; previous == nil {
		return census
	}
	return census.Since(previous)
}

func (s *surveyor) refresh() (bodies []event.Body) {
	defer contain(&bodies)
	mappings, err := process.ReadMappings(s.pid)
	if err != nil || len(mappings) == 0 {
		return nil
	}
	memory := remote.Process(process.LiveThread(s.pid))
	census := s.torch.Refresh(remote.NewHeap(remote.Guarded{Memory: memory, Mappings: mappings}, mappings, nil))
	if census == nil || checkReadable(memory, mappings) != nil {
		return nil
	}
	return []event.Body{census}
}

// torchCensus returns nil for a process without PyTorch, and for one that is taking it apart to exit.
func (s *surveyor) torchCensus(space code.Space, heap *remote.Heap) *event.Census {
	anchors, loaded := torch.Locate(space, heap)
	if !loaded {
		return nil
	}
	census := s.torch.Census(heap, anchors)
	if anchors.Python != nil && anchors.Python.Finalizing(heap) {
		return nil
	}
	return census
}
