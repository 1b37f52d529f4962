package main

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/report/tui"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

type attachFlags struct {
	traceFlags
	duration time.Duration
	live     bool
	banner   string
}

func attachCommand() *cobra.Command {
	var flags attachFlags
	command := &cobra.Command{
		Use:   "attach PID|CONTAINER",
		Short: "Explain a running process and its descendants, then trace them",
		Long: "Takes a census of a running process and its descendants, then traces them until they exit,\n" +
			"the duration passes or you press Ctrl-C. They are never stopped or changed. Needs root.",
		Args: atLeastOne,
		RunE: func(command *cobra.Command, arguments []string) error {
			if command.Flags().Changed("duration") && flags.duration <= 0 {
				return usageError(command, "the duration must be positive, such as 30s")
			}
			return attach(arguments, flags)
		},
	}
	flags.register(command)
	command.Flags().DurationVar(&flags.duration, "duration", 0, "stop after this long, such as 30s")
	command.Flags().BoolVar(&flags.live, "live", wantsLiveView(), "show the live view; on by default on a terminal, unless NO_COLOR is set")
	command.Flags().StringVar(&flags.banner, "title", "", "a line to show above the live view")
	return command
}

func attach(arguments []string, flags attachFlags) error {
	pid, err := targetPID(arguments)
	if err != nil {
		return err
	}
	t, err := newTrace(flags.traceFlags)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted()
	defer stop()
	ctx, cancel := context.WithCancel(ctx)

	var view sync.WaitGroup
	var viewErr error
	began := false
	options := t.options()
	options.Duration = flags.duration
	options.Ready = func(probed int) {
		began = true
		if probed == 0 {
			say("tracing %d, which has loaded no CUDA driver and no ggml so far; waiting for it or a child to load one", pid)
		} else {
			say("tracing %d; press Ctrl-C for the report", pid)
		}
		if flags.live && !flags.json {
			view.Go(func() {
				defer cancel()
				viewErr = tui.Live(ctx, t.snapshot, tui.Options{Color: wantsColor(os.Stdout), Banner: flags.banner})
			})
		}
	}
	err = tracer.Attach(ctx, pid, options)
	cancel()
	view.Wait()
	if !began {
		t.abandon()
		return err
	}
	return errors.Join(err, viewErr, t.finish(os.Stdout))
}
