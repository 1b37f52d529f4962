//go:build linux

package tracer

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// How long the first and the last look at the processes may take.
const (
	firstLookLimit = time.Minute
	lastLookLimit  = 5 * time.Second
)

// Attach traces a running process and its descendants until ctx ends, options.Duration passes or
// they have all exited. It never stops any of them.
func Attach(ctx context.Context, id int, options Options) (err error) {
	pid, err := process.Find(id)
	if err != nil {
		return err
	}
	s, err := openSession("attach", options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	// The probes go on before the census, so that what the census misses the probes see.
	err = s.adoptTree(pid)
	if err == nil {
		s.spareSystemCalls(bpf.Now())
		err = s.settle(ctx, firstLookLimit)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted before the first look at process %d was done", pid)
	}
	if _, findErr := process.Find(pid); findErr != nil {
		return fmt.Errorf("process %d exited during the attach; start it with llmtrace run to trace it whole", pid)
	}
	if err != nil {
		return err
	}
	if options.Ready != nil {
		options.Ready(s.probed())
	}

	if options.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Duration)
		defer cancel()
	}
	defer s.wakeWhenDone(ctx)()
	if err := s.loop(func() bool { return ctx.Err() != nil || len(s.targets) == 0 }); err != nil {
		return err
	}
	return s.lookOnceMore()
}

// adoptTree looks twice, since a child may be forked between the listing and its parent's adoption.
func (s *session) adoptTree(root int) error {
	for range 2 {
		tree, err := process.Tree(root)
		if err != nil {
			return err
		}
		for _, pid := range tree {
			if _, watched := s.probes.Activity(pid); watched {
				continue
			}
			err := s.adopt(pid)
			if _, gone := process.Find(pid); err != nil && (pid == root || gone == nil && !errors.Is(err, syscall.ESRCH)) {
				return err
			}
		}
	}
	return nil
}

func (s *session) probed() int {
	count := 0
	for _, t := range s.targets {
		if len(t.armed) > 0 || holdsGGML(t.space) {
			count++
		}
	}
	return count
}
