//go:build linux

package tracer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/llmtrace/llmtrace/internal/bpf"
)

// Some jobs need a process of their own. llmtrace starts itself again under one of these names.
const (
	guardianName     = "llmtrace-guardian"
	seccompTrialName = "llmtrace-seccomp-trial"
	sweeperName      = "llmtrace-sweeper"
)

// DoChore does the job for which this process was started, if it was started for one, and exits.
// A program that traces calls it first of all.
func DoChore() {
	switch os.Args[0] {
	case guardianName:
		os.Exit(guard())
	case seccompTrialName:
		os.Exit(trySeccomp())
	case sweeperName:
		os.Exit(sweep())
	}
}

func chore(name string) *exec.Cmd {
	// Its own session keeps signals for llmtrace's process group from it.
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

// startHolding lets the probes stop a process while its libraries are probed. A guardian process
// releases it should llmtrace be killed just then.
func (s *session) startHolding() (stop func() error, err error) {
	holds := s.probes.Holds()
	set, err := holds.File()
	if err != nil {
		return nil, err
	}
	defer set.Close()
	guardian := chore(guardianName)
	guardian.ExtraFiles = []*os.File{set}
	lifeline, err := guardian.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guardian.Start(); err != nil {
		return nil, fmt.Errorf("starting the guardian: %w", err)
	}
	stop = func() error {
		err := errors.Join(holds.Disable(), lifeline.Close())
		_ = guardian.Wait() // Its work is done already.
		return err
	}
	if err := holds.Enable(); err != nil {
		return nil, errors.Join(err, stop())
	}
	s.holding = true
	return stop, nil
}

// guard waits for llmtrace to end, however it does, and then releases what it held.
func guard() int {
	const firstExtraFile = 3
	holds, err := bpf.OpenHolds(firstExtraFile)
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err != nil || holds.Disable() != nil {
		return 1
	}
	return 0
}
