package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/html"
	"github.com/llmtrace/llmtrace/internal/report/perfetto"
	"github.com/llmtrace/llmtrace/internal/report/pprof"
	"github.com/llmtrace/llmtrace/internal/report/text"
	"github.com/llmtrace/llmtrace/internal/report/torchsnapshot"
)

type format struct {
	// write is nil for text, which alone has options.
	write  func(io.Writer, *attribution.Report) error
	detail attribution.Detail
	binary bool
}

var formats = map[string]format{
	"text":           {},
	"json":           {write: func(w io.Writer, r *attribution.Report) error { return writeJSON(w, r) }},
	"html":           {write: html.Write, detail: attribution.WithRanges},
	"perfetto":       {write: perfetto.Write, binary: true},
	"pprof":          {write: pprof.Write, binary: true},
	"torch-snapshot": {write: torchsnapshot.Write, detail: attribution.WithRanges, binary: true},
}

func formatNames() []string { return slices.Sorted(maps.Keys(formats)) }

type reportFlags struct {
	at      string
	format  formatFlags
	output  outputFlags
	verbose bool
}

func reportCommand() *cobra.Command {
	var flags reportFlags
	command := &cobra.Command{
		Use:   "report FILE",
		Short: "Report on one moment of a recording",
		Args:  exactly(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			return reportOn(command.Context(), arguments[0], flags)
		},
	}
	command.Flags().StringVar(&flags.at, "at", "", "peak, end, oom or a time such as 12.5s (default: oom if there was one, peak if the target exited, else end)")
	command.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "show every source, site and frame")
	flags.format.register(command, formatNames())
	flags.output.register(command, "write to this file")
	return command
}

func reportOn(ctx context.Context, path string, flags reportFlags) error {
	when, err := attribution.ParseWhen(flags.at)
	if err != nil {
		return err
	}
	name, err := flags.format.choose(formatNames())
	if err != nil {
		return err
	}
	f := formats[name]
	if f.binary && flags.output.path == "" && isTerminal(os.Stdout) {
		return fmt.Errorf("%s is a binary format; name a file with -o", name)
	}
	if err := flags.output.spare(path); err != nil {
		return err
	}
	whole, err := load(ctx, path, when)
	if err != nil {
		return err
	}
	whole.warn()
	report, err := whole.report(when, f.detail)
	if err != nil {
		return err
	}
	return flags.output.write(func(to *os.File) error {
		if f.write == nil {
			return text.Write(to, report, textOptions(to, flags.verbose))
		}
		return f.write(to, report)
	})
}
