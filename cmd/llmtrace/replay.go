package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/text"
	"github.com/llmtrace/llmtrace/internal/report/tui"
)

func replayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "replay FILE",
		Short: "Play a recording in the live view",
		Args:  exactly(1),
		RunE: func(_ *cobra.Command, arguments []string) error {
			file, err := openRecording(arguments[0])
			if err != nil {
				return err
			}
			defer file.Close()
			return replay(arguments[0], file, "")
		},
	}
}

// replay gives the report instead where there is no terminal to play on.
func replay(name string, file io.Reader, banner string) error {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
		whole, err := loadFrom(name, file, attribution.Default)
		if err != nil {
			return err
		}
		whole.warn()
		report, err := whole.report(attribution.Default, attribution.Summary)
		if err != nil {
			return err
		}
		if banner != "" {
			report.Warnings = append(report.Warnings, banner)
		}
		return text.Write(os.Stdout, report, textOptions(os.Stdout, false))
	}
	source := attribution.NewReplay()
	warning, err := readRecording(name, file, source.Apply)
	if err != nil {
		return err
	}
	source.Finish(warning)
	ctx, stop := untilInterrupted()
	defer stop()
	return tui.Replay(ctx, source, tui.Options{Color: wantsColor(os.Stdout), Banner: banner})
}
