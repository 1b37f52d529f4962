//go:build linux

package tracer

import (
	"io"
	"os"
)

// detach removes probes in the background, since the kernel takes a while over each.
func (s *session) detach(probes io.Closer) { s.detaching.Go(func() { _ = probes.Close() }) }

// startSweeper has another process wait while the kernel removes classic probes, which it does one at
// a time and for seconds. Call release when every probe has been given to detach.
// Without a sweeper llmtrace only takes that long to exit.
func (s *session) startSweeper() (release func()) {
	sweeper := chore(sweeperName)
	if sweeper.ExtraFiles = s.probes.ClassicLinks(); len(sweeper.ExtraFiles) == 0 {
		return func() {}
	}
	lifeline, err := sweeper.StdinPipe()
	if err == nil {
		err = sweeper.Start()
	}
	for _, link := range sweeper.ExtraFiles {
		s.detach(link)
	}
	if err != nil {
		return func() {}
	}
	return func() {
		go func() {
			s.detaching.Wait()
			_, _ = lifeline.Close(), sweeper.Wait()
		}()
	}
}

// sweep outlasts llmtrace's own descriptors of the probes, so that its exit is what removes them.
func sweep() int {
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}
