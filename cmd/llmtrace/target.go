package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/tracer"
)

func atLeastOne(command *cobra.Command, arguments []string) error {
	if len(arguments) == 0 {
		return usageError(command, "nothing to look at was named")
	}
	return nil
}

// targetPID reads the process argument, which may be a container's name or ID. `$(pgrep -f …)`
// often gives several PIDs, which is no ambiguity if they are one process with its descendants and
// the shell or sudo around it.
func targetPID(arguments []string) (int, error) {
	var pids []int
	for _, word := range strings.Fields(strings.Join(arguments, " ")) {
		pid, err := strconv.ParseInt(word, 10, 32)
		if len(arguments) == 1 && word == arguments[0] && err != nil {
			return tracer.FindContainer(word)
		}
		if err != nil || pid <= 0 {
			return 0, fmt.Errorf("%q is not a PID; look it up with ps or pgrep", word)
		}
		pids = append(pids, int(pid))
	}
	return tracer.Choose(pids)
}
