//go:build linux

package tracer

import (
	"cmp"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// profileState is what --profile keeps about a target.
type profileState struct {
	// duties are nil until a library has such work.
	duties  [event.WorkCount]*duty
	lookups map[*code.Object]io.Closer
	kernels probe.Kernels
}

// armProfile has the hot calls of a driver or runtime summed.
func (s *session) armProfile(t *target, object *code.Object) (err error) {
	p := &t.profile
	if p.lookups == nil {
		p.lookups = map[*code.Object]io.Closer{}
	}
	if p.lookups[object] != nil {
		return nil
	}
	if p.lookups[object], err = s.probes.Attach(object.Path(), t.pid, s.safe(t, object, probe.WorkPoints(object, probe.Lookups))); err != nil {
		delete(p.lookups, object)
		return err
	}
	for work := range event.WorkCount {
		points := s.safe(t, object, probe.WorkPoints(object, work))
		if len(points) == 0 {
			continue
		}
		if p.duties[work] == nil {
			if p.duties[work], err = newDuty(s.probes, t.pid, work); err != nil {
				return err
			}
			d := p.duties[work]
			s.duties.Go(func() {
				d.run()
				s.detaching.Go(d.detach)
			})
		}
		if err := p.duties[work].add(workLibrary{object, points}); err != nil {
			return err
		}
	}
	return nil
}

// workCall handles the few hot calls that are sent as well as summed.
func (s *session) workCall(t *target, record bpf.Record, ahead *preamble) {
	call := t.decoder.DecodeWork(record.Call())
	if call != nil {
		call.Stack = t.stacks.Resolve(t.space, record, &ahead.memory)
		s.emitAt(record.Header().Time, t.pid, call)
	} else {
		t.stacks.Unwind(t.space, record, &ahead.memory)
	}
	t.profile.kernels.Learn(record.Call(), ahead.memory.From, probe.Launcher{
		Space: t.space, Callers: t.stacks.Callers(record.Call()),
		Memory: sync.OnceValue(func() io.ReaderAt {
			mappings, _ := process.ReadMappings(t.pid)
			return remote.Guarded{Memory: remote.Process(t.pid), Mappings: mappings}
		}),
	})
}

// publishProfiles emits the buckets whose kernels have had their names sent.
func (s *session) publishProfiles() {
	for _, t := range s.targets {
		for _, d := range t.profile.duties {
			if d != nil {
				s.publishBuckets(t, d.work, d.take(s.horizon))
			}
		}
	}
}

func (s *session) endProfile(t *target, clock uint64) {
	for _, d := range t.profile.duties {
		if d != nil {
			s.publishBuckets(t, d.work, d.end(clock))
		}
	}
	for _, probes := range t.profile.lookups {
		s.detach(probes)
	}
	t.profile = profileState{}
}

func (s *session) publishBuckets(t *target, work event.Work, buckets []bucket) {
	for _, b := range buckets {
		profile := &event.Profile{Work: work, Over: time.Duration(b.ended - b.began).Truncate(time.Microsecond), Paused: b.paused, Cost: b.cost}
		for key, sum := range b.sums {
			profile.Tallies = append(profile.Tallies, t.profile.kernels.Tally(key, sum))
		}
		slices.SortFunc(profile.Tallies, func(a, b event.Tally) int { return cmp.Compare(b.Time, a.Time) })
		if _, gone := process.Find(t.pid); b.problem != nil && gone == nil {
			profile.Problem = b.problem.Error()
		}
		s.emitAt(b.ended, t.pid, profile)
	}
}
