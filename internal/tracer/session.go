//go:build linux

package tracer

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/stack"
)

// These bound how long a record that caused no wake-up waits: after a call, and while there are only steps.
const pollInterval, calmPollInterval = 20 * time.Millisecond, 250 * time.Millisecond

// session is one trace. All its state belongs to the goroutine that calls step. Slow work, such
// as a census or a call into NVML, runs aside and hands its result back through results.
type session struct {
	*stream
	probes  *bpf.Probes
	reader  *bpf.Reader
	stacks  *stack.Table
	targets map[int]*target
	// holding is set when processes are stopped while probes go on, so that none can get ahead.
	holding bool
	// tensors is set when each of PyTorch's tensors is traced.
	tensors bool
	profile bool
	// systemCalls is nil while every target has mapping probes of its own. It has been on since systemCallsSince.
	systemCalls      io.Closer
	systemCallsSince uint64

	results   chan func()
	closed    chan struct{}
	sampling  schedule
	surveying bool
	// duties use the probes' maps, which must outlast them.
	duties sync.WaitGroup
	// detaching counts the probes that are coming off.
	detaching sync.WaitGroup
	checkups  schedule
	// deviceErrors is nil without NVML.
	deviceErrors func() []event.DeviceError

	// stirred is the time of the last record that was not of a step.
	stirred       uint64
	lastLook      time.Duration
	lostLifecycle uint64
	lossChecked   uint64
}

func openSession(mode string, options Options) (*session, error) {
	probes, err := bpf.Load(bpf.Options{ProbedPrefixes: probe.HeldPrefixes, Classic: options.ClassicProbes})
	if err != nil {
		return nil, err
	}
	reader, err := probes.NewReader()
	if err != nil {
		return nil, errors.Join(err, probes.Close())
	}
	s := &session{probes: probes, reader: reader, targets: map[int]*target{}, results: make(chan func(), 16), closed: make(chan struct{})}
	s.tensors, s.profile = options.Tensors, options.Profile
	s.stream = openStream(mode, options)
	s.stacks = stack.NewTable(func(defined *event.Stack) { s.emit(0, defined) })
	return s, nil
}

// loop handles events until done reports true. It runs at a raised priority, since a target with
// many busy threads would otherwise fill the ring faster than it is read.
func (s *session) loop(done func() bool) error {
	result := make(chan error)
	go func() {
		// The thread stays locked, so that it and its priority end with this goroutine.
		runtime.LockOSThread()
		const niceness = -10
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), niceness)
		var err error
		for err == nil && !done() {
			err = s.step(s.patience(bpf.Now()))
		}
		result <- err
	}()
	return <-result
}

// patience is how long the next wait may be. Waking is most of what llmtrace does beside a server
// that only generates, so then it sleeps until the next reading.
func (s *session) patience(now uint64) time.Duration {
	// As in calls.h, which wakes us for the next call.
	const calm = time.Second
	busy := s.profile || now < s.stirred+uint64(calm)
	for _, t := range s.targets {
		busy = busy || t.torch.following
	}
	if busy {
		return pollInterval
	}
	if !s.devices.readable() || s.sampling.running {
		return calmPollInterval
	}
	return max(pollInterval, samplePace.idle-time.Duration(now-s.sampling.ended))
}

// wakeWhenDone keeps a long wait from delaying the end of ctx.
func (s *session) wakeWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, s.reader.Wake)
}

func (s *session) step(wait time.Duration) error {
	// A result is applied only after every record that was written before it was finished.
	var finished []func()
	for len(s.results) > 0 {
		finished, wait = append(finished, <-s.results), 0
	}
	if err := s.drain(wait); err != nil {
		return err
	}
	for _, apply := range finished {
		apply()
	}
	now := bpf.Now()
	s.startSample(now)
	s.startSurvey(now)
	s.startRefresh(now)
	s.publishProfiles()
	s.startReadings(now)
	if time.Duration(now-s.lossChecked) > 10*pollInterval {
		s.lossChecked = now
		for _, t := range s.targets {
			s.checkActivity(t, now)
		}
		s.spareSystemCalls(now)
		return s.checkLosses()
	}
	return nil
}

// drain handles every record written so far. If there is none it waits up to wait for one.
func (s *session) drain(wait time.Duration) error {
	began := bpf.Now()
	s.reader.SetDeadline(time.Now().Add(wait))
	for first := true; ; first = false {
		record, err := s.reader.Next()
		if record == nil {
			s.horizon = bpf.Now()
			return err
		}
		s.horizon = max(s.horizon, record.Header().Time)
		if record.Header().Kind != bpf.KindStep {
			s.stirred = s.horizon
		}
		if first {
			s.reader.SetDeadline(time.Now())
		}
		// Under a flood the ring is never empty, and the other work must get its turn.
		late := record.Header().Time > began+uint64(2*pollInterval)
		s.handle(record)
		if late {
			return nil
		}
	}
}

// aside runs work on another goroutine, and what it returns on the session's.
func (s *session) aside(work func() (apply func())) {
	go func() {
		select {
		case s.results <- work():
			s.reader.Wake()
		case <-s.closed:
		}
	}()
}

func (s *session) checkLosses() error {
	for _, t := range s.targets {
		if activity, alive := s.probes.Activity(t.pid); alive {
			s.noteLost(t, activity.Lost)
		}
	}
	lost, err := s.probes.LostLifecycle()
	if err != nil || lost == s.lostLifecycle {
		return err
	}
	s.emit(0, &event.Lost{Events: lost - s.lostLifecycle})
	s.lostLifecycle = lost
	// An exit may be among what was lost, and the trace must not wait for it for ever.
	for _, t := range s.targets {
		if _, alive := s.probes.Activity(t.pid); !alive {
			s.exit(t, bpf.Now(), &event.Exit{Code: -1})
		}
	}
	return nil
}

func (s *session) noteLost(t *target, total uint64) {
	if total > t.lost {
		s.emit(t.pid, &event.Lost{Events: total - t.lost})
		t.lost = total
	}
}

// settle has every live process surveyed and sampled once more. It gives up on a hung driver or an
// endless census after the limit, or when ctx ends.
func (s *session) settle(ctx context.Context, limit time.Duration) error {
	began := bpf.Now()
	s.sampling.demand(began)
	s.demandReadings(began)
	for _, t := range s.targets {
		t.surveys.demand(began)
	}
	defer s.wakeWhenDone(ctx)()
	s.reader.Wake()
	return s.loop(func() bool {
		pending := s.devices.readable() && s.sampling.demanded() || s.awaitsReadings()
		for _, t := range s.targets {
			pending = pending || t.surveyor != nil && t.surveys.demanded()
		}
		return !pending || ctx.Err() != nil || time.Duration(bpf.Now()-began) > limit
	})
}

// lookOnceMore is the settle that ends a trace.
func (s *session) lookOnceMore() error {
	began := bpf.Now()
	err := s.settle(context.Background(), lastLookLimit)
	s.lastLook = time.Duration(bpf.Now() - began).Truncate(time.Microsecond)
	return err
}

// close ends the stream and removes the probes. It does not wait for classic ones.
func (s *session) close() error {
	err := errors.Join(s.drain(0), s.checkLosses())
	close(s.closed)
	defer s.startSweeper()()
	for _, t := range s.targets {
		s.endSteps(t)
		s.endProfile(t, s.horizon)
		s.disarm(t)
		// Probes that have yet to come off then do nothing.
		s.probes.Unwatch(t.pid)
	}
	s.leaveSystemCalls()
	s.emitAt(bpf.Now(), 0, &event.Stop{LastLook: s.lastLook})
	s.duties.Wait()
	if s.probes.DetachesAtOnce() {
		// An exit would close the rest one after another, and each waits for the kernel.
		defer s.detaching.Wait()
	}
	return errors.Join(err, s.reader.Close(), s.probes.Close())
}
