//go:build linux

package tracer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/stack"
)

const (
	searchInterval = 250 * time.Millisecond
	// restInterval is how often the devices are read while no process is watched.
	restInterval = time.Second
	reapInterval = 5 * time.Second
)

// watch is a session that takes on targets as they appear.
type watch struct {
	*session
	sink func(event.Event)
	// found carries inference processes from the search, and suspects carries to it the processes
	// that have begun to hold a device.
	found, suspects chan int
	holders         map[int]uint64
	containers      map[int]*event.Container
	// missing holds the targets that had no process at the last reaping.
	missing map[*target]bool
	reaped  time.Time
}

// Watch traces every inference process in scope, with its descendants, until ctx ends. It takes on
// those that are running and those that start, and never stops any.
//
// No Stack is shared: each belongs to the next process that the stream concerns.
func Watch(ctx context.Context, scope Scope, options Options) (err error) {
	const queued = 256
	w := &watch{sink: options.Emit, found: make(chan int, queued), suspects: make(chan int, queued), containers: map[int]*event.Container{}}
	options.Emit = w.pass
	if w.session, err = openSession("serve", options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	w.stacks = stack.NewUnsharedTable(func(defined *event.Stack) { w.emit(0, defined) })

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go w.search(ctx, scope)
	if options.Ready != nil {
		options.Ready(0)
	}
	defer w.wakeWhenDone(ctx)()
	return w.loop(func() bool {
		w.admit(ctx)
		w.reap()
		if len(w.found) > 0 {
			w.reader.Wake()
		}
		return ctx.Err() != nil
	})
}

// search runs beside the session, since reading /proc can block on a process's memory lock.
func (w *watch) search(ctx context.Context, scope Scope) {
	var rota process.Rota
	for ticker := time.Tick(searchInterval); ; {
		due := rota.Due(process.List("/proc"), time.Now())
		for len(w.suspects) > 0 {
			due = append(due, <-w.suspects)
		}
		due = slices.DeleteFunc(due, func(pid int) bool { return pid == os.Getpid() || !scope.holds(pid) })
		for _, pid := range (linux{}).inferring(due) {
			select {
			case w.found <- pid:
				w.reader.Wake()
			case <-ctx.Done():
				return
			}
		}
		select {
		case <-ticker:
		case <-ctx.Done():
			return
		}
	}
}

// admit takes on one process at most, so that the ring is read in between. With no target it waits for one.
func (w *watch) admit(ctx context.Context) {
	if len(w.targets) > 0 && len(w.found) == 0 {
		return
	}
	for rested := time.After(restInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-rested:
			return
		case pid := <-w.found:
			if _, watched := w.probes.Activity(pid); !watched && w.targets[pid] == nil {
				if err := w.adoptTree(pid); err != nil && w.targets[pid] != nil {
					w.emit(pid, &event.Gap{Reason: err.Error()})
				}
				return
			}
			if len(w.found) == 0 {
				return
			}
		}
	}
}

// reap ends the targets that were taken on in the middle of their exit, which no record tells of.
func (w *watch) reap() {
	if time.Since(w.reaped) < reapInterval {
		return
	}
	missing := map[*target]bool{}
	for pid, t := range w.targets {
		if _, err := process.Find(pid); err != nil && w.missing[t] {
			w.probes.Unwatch(pid)
			w.exit(t, bpf.Now(), &event.Exit{Code: -1})
		} else if err != nil {
			missing[t] = true
		}
	}
	w.missing, w.reaped = missing, time.Now()
}

// pass sends an event on, and learns from it.
func (w *watch) pass(e event.Event) {
	w.sink(e)
	switch body := e.Body.(type) {
	case *event.Sample:
		w.suspect(deviceBytes(body))
	case *event.Container:
		w.containers[e.PID] = body
	case *event.Exit:
		delete(w.containers, e.PID)
	case *event.Process:
		// Only a process that is found running has its container looked up.
		if inherited := cmp.Or(w.containers[e.PID], w.containers[body.Parent]); inherited != nil && !body.Preexisting {
			c := *inherited
			c.InnerPID, e.Body = 0, &c
			w.pass(e)
		}
	}
}

// suspect has new holders of a device looked at out of turn, since an old process is seldom due.
func (w *watch) suspect(holders map[int]uint64) {
	for pid := range holders {
		if _, known := w.holders[pid]; !known && pid != 0 && len(w.suspects) < cap(w.suspects) {
			w.suspects <- pid
		}
	}
	w.holders = holders
}
