package main

import (
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/top"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

type topFlags struct {
	listFlags
	once     bool
	interval time.Duration
}

func topCommand() *cobra.Command {
	const shortestInterval = 100 * time.Millisecond
	var flags topFlags
	command := &cobra.Command{
		Use:   "top [PID|CONTAINER...]",
		Short: "Watch every GPU and inference process, and pick one to inspect or attach to",
		Long: "Shows what ps shows, live and with history. Without a terminal it writes the table once. With\n" +
			"--json it writes a report on one line at each interval, or just one with --once.",
		RunE: func(command *cobra.Command, arguments []string) error {
			if flags.interval < shortestInterval {
				return usageError(command, "the interval must be at least "+shortestInterval.String())
			}
			list, err := flags.lister(arguments)
			switch {
			case err != nil:
				return err
			case flags.json && !flags.once:
				return flags.stream(list)
			case flags.once || !isTerminal(os.Stdout) || !isTerminal(os.Stdin) || os.Getenv("TERM") == "dumb":
				return flags.write(os.Stdout, list())
			}
			return flags.watch(list)
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&flags.once, "once", false, "write one listing and exit")
	command.Flags().DurationVar(&flags.interval, "interval", 2*time.Second, "the time between readings")
	return command
}

func (f topFlags) stream(list func() *attribution.Report) error {
	ctx, stop := untilInterrupted()
	defer stop()
	for {
		report := list()
		report.Processes = f.Apply(report.Processes)
		if err := writeJSONLine(os.Stdout, report); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(f.interval):
		}
	}
}

func (f topFlags) watch(list func() *attribution.Report) error {
	ctx, stop := untilInterrupted()
	pid, err := top.Live(ctx, top.Source{List: list, Interval: f.interval, Inspect: inspect, CanAttach: tracer.CheckPrivileges}, f.layout())
	stop()
	if err != nil || pid == 0 {
		return err
	}
	return attach([]string{strconv.Itoa(pid)}, attachFlags{live: wantsLiveView()})
}
