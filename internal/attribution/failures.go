package attribution

import (
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// maxFailures bounds the distinct failures of a process. Past it, the last entry counts the rest.
const maxFailures = 1000

// failure is the failures of one call, from one stack, with one code. Its details are the last one's.
type failure struct {
	call  event.Call
	stack *stack
	space spaceKey
	time  time.Duration
	// change is Ledger.change as it failed.
	change uint64
	count  int64
	scene  scene
}

func (l *Ledger) fail(p *process, c *event.Call) {
	i := slices.IndexFunc(p.failures, func(f *failure) bool {
		return f.call.Name == c.Name && f.call.Stack == c.Stack && f.call.Code == c.Code
	})
	if i < 0 && len(p.failures) < maxFailures {
		p.failures = append(p.failures, &failure{})
	}
	if i < 0 {
		i = len(p.failures) - 1
	}
	f := p.failures[i]
	*f = failure{call: *c, stack: l.stacks[c.Stack], space: l.spaceFor(p, keyOf(c)), time: l.now, change: l.change, count: f.count + 1}
	if f.outOfMemory() {
		f.scene = l.sceneOf(p, f.space)
		l.setMark(oomMark)
	}
}

func (f *failure) outOfMemory() bool { return ranOutOfMemory(&f.call) }

func (f *failure) report() Failure {
	label, frames, _ := f.stack.describe(f.call.Name)
	return Failure{
		Call: f.call.Name, Bytes: int64(min(f.call.Bytes, 1<<63-1)), Code: f.call.Code, Error: errorName(&f.call), Space: f.space.String(),
		Seconds: f.time.Seconds(), Count: f.count, Label: label, Frames: frames, Shortage: shortageOf(f.call.Shortage),
	}
}

func shortageOf(s *event.Shortage) *Shortage {
	if s == nil || s.Allocated > s.Reserved || s.Reserved > 1<<50 {
		return nil
	}
	const source = "PyTorch's allocator, as it failed"
	out := &Shortage{
		Allocated: figure(int64(s.Allocated), Measured, source), Slack: figure(int64(s.Reserved-s.Allocated), Measured, source),
		LargestFree: unavailable("the allocator's free blocks could not be read as it failed"),
	}
	if s.LargestFree != nil {
		out.LargestFree = figure(int64(*s.LargestFree), Measured, source)
	} else if s.Reserved == s.Allocated {
		out.LargestFree = out.Slack
	}
	return out
}
