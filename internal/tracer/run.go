//go:build linux

package tracer

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
)

// Run starts a command and traces it from its first instruction until it exits. started is called
// once it is running. The command's own failure is no error: see its ProcessState.
func Run(command *exec.Cmd, started func(), options Options) (err error) {
	if err := checkRelease(); err != nil {
		return err
	}
	s, err := openSession("run", options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	if err := s.followSystemCalls(); err != nil {
		return err
	}
	stopHolding, err := s.startHolding()
	if err != nil {
		return err
	}
	if err = s.probes.WatchOwnChildren(); err == nil {
		err = startUnprivileged(command)
	}
	s.probes.Unwatch(os.Getpid())
	if err != nil {
		return errors.Join(fmt.Errorf("cannot start the command: %w", err), stopHolding())
	}
	started()

	var ended atomic.Bool
	waited := make(chan struct{})
	go func() {
		defer close(waited)
		_ = command.Wait()
		ended.Store(true)
		s.reader.Wake()
	}()
	// Whatever goes wrong with the trace, the command runs on to its own end.
	err = errors.Join(s.loop(ended.Load), stopHolding())
	<-waited
	// This shows who else held the device, should the command have ended for want of memory.
	return errors.Join(err, s.lookOnceMore())
}
