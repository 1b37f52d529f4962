package main

import (
	"context"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/compare"
	"github.com/llmtrace/llmtrace/internal/report/display"
	"github.com/llmtrace/llmtrace/internal/report/html"
	"github.com/llmtrace/llmtrace/internal/report/markdown"
	"github.com/llmtrace/llmtrace/internal/report/text"
)

var diffFormats = []string{"html", "json", "markdown", "text"}

type diffFlags struct {
	format   formatFlags
	output   outputFlags
	failOver string
	verbose  bool
}

func diffCommand() *cobra.Command {
	var flags diffFlags
	command := &cobra.Command{
		Use:   "diff A B",
		Short: "Show how recording B differs from recording A",
		Args:  exactly(2),
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			limit := int64(math.MaxInt64)
			if command.Flags().Changed("fail-over") {
				if limit, err = parseSize(flags.failOver); err != nil {
					return err
				}
			}
			return diff(command.Context(), arguments[0], arguments[1], limit, flags)
		},
	}
	flags.format.register(command, diffFormats)
	flags.output.register(command, "write to this file")
	command.Flags().StringVar(&flags.failOver, "fail-over", "", "exit 1 if a space's peak total grew by more than this, such as 64MiB")
	command.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "show every row and stack")
	return command
}

func diff(ctx context.Context, beforePath, afterPath string, limit int64, flags diffFlags) error {
	format, err := flags.format.choose(diffFormats)
	if err == nil {
		err = flags.output.spare(beforePath, afterPath)
	}
	if err != nil {
		return err
	}
	runs, err := readRuns(ctx, beforePath, afterPath, format == "html")
	if err != nil {
		return err
	}
	d := compare.Runs(runs[0], runs[1])
	err = flags.output.write(func(to *os.File) error {
		switch format {
		case "json":
			return writeJSON(to, d)
		case "markdown":
			return markdown.Diff(to, d)
		case "html":
			return html.Diff(to, d, runs[0].Peak, runs[1].Peak)
		}
		return text.Diff(to, d, textOptions(to, flags.verbose))
	})
	if err != nil {
		return err
	}
	for _, grown := range d.Over(limit) {
		say("%s grew by %s, which is over %s", grown.Space, display.Bytes(grown.Growth()), display.Bytes(limit))
		err = gateFailed
	}
	return err
}

func readRuns(ctx context.Context, beforePath, afterPath string, detail attribution.Detail) (runs [2]compare.Run, err error) {
	if err := onlyFiles(beforePath, afterPath); err != nil {
		return runs, err
	}
	if runs[0], err = readRun(ctx, beforePath, detail); err == nil {
		runs[1], err = readRun(ctx, afterPath, detail)
	}
	return runs, err
}

// readRun reads a recording twice, since only its end shows when it had settled.
func readRun(ctx context.Context, path string, detail attribution.Detail) (run compare.Run, err error) {
	whole, err := load(ctx, path, attribution.End)
	if err != nil {
		return run, err
	}
	whole.warn()
	run.Name = path
	if run.Peak, err = whole.report(attribution.Peak, detail); err != nil {
		return run, err
	}
	if run.End, err = whole.report(attribution.End, attribution.Summary); err != nil {
		return run, err
	}
	settled := compare.SettledAt(run.End)
	if whole, err = load(ctx, path, settled); err == nil {
		run.Settled, err = whole.report(settled, attribution.Summary)
	}
	return run, err
}
