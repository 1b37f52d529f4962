package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/report/display"
	"github.com/llmtrace/llmtrace/internal/report/top"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

// addCompletions tells shells what arguments and flag values there are. The rest complete as files.
func addCompletions(root *cobra.Command) {
	arguments := map[string]cobra.CompletionFunc{
		"attach": completeProcesses, "inspect": completeProcesses, "ps": completeProcesses, "top": completeProcesses,
		"serve": cobra.NoFileCompletions, "mcp": cobra.NoFileCompletions, "demo": cobra.NoFileCompletions, "doctor": cobra.NoFileCompletions,
	}
	values := map[string]map[string][]string{
		"report": {"format": formatNames(), "at": {"peak", "end", "oom"}},
		"diff":   {"format": diffFormats},
		"ps":     {"sort": top.SortKeys},
		"top":    {"sort": top.SortKeys},
	}
	for _, command := range root.Commands() {
		command.ValidArgsFunction = arguments[command.Name()]
		for flag, choices := range values[command.Name()] {
			cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
		}
	}
}

// completeProcesses offers the PIDs that ps lists.
func completeProcesses(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var choices []cobra.Completion
	for _, p := range scan(tracer.NewLister(version(), nil)).Processes {
		if pid := strconv.Itoa(p.PID); strings.HasPrefix(pid, typed) {
			choices = append(choices, cobra.CompletionWithDesc(pid, display.Inert(p.Runtime.Name)))
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
