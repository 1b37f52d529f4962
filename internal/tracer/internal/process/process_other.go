//go:build !linux

package process

import (
	"fmt"
	"os"
	"slices"

	gops "github.com/shirou/gopsutil/v4/process"

	"github.com/llmtrace/llmtrace/internal/event"
)

func handle(pid int) *gops.Process { return &gops.Process{Pid: int32(pid)} }

// All returns every PID.
func All() []int {
	found, _ := gops.Pids()
	pids := make([]int, len(found))
	for i, pid := range found {
		pids[i] = int(pid)
	}
	return pids
}

// Find checks that id names a process.
func Find(id int) (int, error) {
	if !slices.Contains(All(), id) || id == os.Getpid() {
		return 0, fmt.Errorf("no process has PID %d; look it up with llmtrace ps", id)
	}
	return id, nil
}

// Describe returns the identity of a process. What cannot be read is left empty.
func Describe(pid int) event.Process {
	described := event.Process{Parent: parent(pid), Command: []string{Name(pid)}}
	if arguments := Arguments(pid); len(arguments) > 0 {
		described.Command = Redact(arguments)
	}
	described.Executable, _ = handle(pid).Exe()
	described.User, _ = handle(pid).Username()
	return described
}

func parent(pid int) int {
	parent, _ := handle(pid).Ppid()
	return int(parent)
}

// Arguments returns the command line as it is. It must pass through Redact to be recorded.
func Arguments(pid int) []string {
	// Windows makes an empty command line into the asker's own.
	if line, _ := handle(pid).Cmdline(); line == "" {
		return nil
	}
	arguments, _ := handle(pid).CmdlineSlice()
	return arguments
}

// Name returns a process's short name, or "" if there is no such process.
func Name(pid int) string {
	name, _ := handle(pid).Name()
	return name
}

// Started returns when a process began, in milliseconds of Unix time, or 0 if that may not be read.
func Started(pid int) (milliseconds uint64, alive bool) {
	if started, err := handle(pid).CreateTime(); err == nil {
		return uint64(started), true
	}
	return 0, slices.Contains(All(), pid)
}

// Tree returns root and its descendants, parents first. It leaves out llmtrace itself.
func Tree(root int) ([]int, error) {
	children := map[int][]int{}
	for _, pid := range All() {
		if of := parent(pid); pid != os.Getpid() && pid != root {
			children[of] = append(children[of], pid)
		}
	}
	return descend(root, children), nil
}
