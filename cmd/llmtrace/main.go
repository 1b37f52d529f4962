// Command llmtrace shows where the GPU memory of an LLM server went.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/report/display"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

// exitStatus is an error that ends llmtrace with a status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

const (
	gateFailed  exitStatus = 1
	couldNotRun exitStatus = 2
)

func main() {
	tracer.DoChore()
	err := rootCommand().Execute()
	var status exitStatus
	if err != nil && !errors.As(err, &status) {
		say("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		status = couldNotRun
	}
	os.Exit(int(status))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:                "llmtrace",
		Short:              "Show where the GPU memory of an LLM server went",
		Version:            version(),
		SilenceUsage:       true,
		SilenceErrors:      true,
		DisableSuggestions: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return usageError(command, err.Error()) })
	root.AddCommand(
		psCommand(),
		topCommand(),
		attachCommand(),
		runCommand(),
		inspectCommand(),
		reportCommand(),
		replayCommand(),
		diffCommand(),
		planCommand(),
		serveCommand(),
		mcpCommand(),
		demoCommand(),
		doctorCommand(),
	)
	for _, add := range buildTimeCommands {
		root.AddCommand(add())
	}
	addCompletions(root)
	return root
}

// buildTimeCommands are added by files with build tags, and are in no release.
var buildTimeCommands []func() *cobra.Command

// release is set by the Makefile. Without it, the version is what Go took from git or the module.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}

// say writes one line on standard error.
func say(format string, arguments ...any) {
	fmt.Fprintln(os.Stderr, "llmtrace:", display.Inert(fmt.Sprintf(format, arguments...)))
}

func usageError(command *cobra.Command, problem string) error {
	return fmt.Errorf("%s; usage: %s", problem, command.UseLine())
}

// exactly is cobra.ExactArgs with the usage as its remedy.
func exactly(count int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) == count {
			return nil
		}
		return usageError(command, fmt.Sprintf("got %s, expected %d", display.Count(len(arguments), "argument"), count))
	}
}

func untilInterrupted() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
