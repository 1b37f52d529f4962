//go:build linux

package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Bits of the flags in /proc/PID/stat.
const (
	forkedWithoutExec = 0x40
	kernelThread      = 0x200000
)

var seccompFilter = regexp.MustCompile(`(?m)^Seccomp:\s*[12]`)

// Find returns the process that id names, which may be one of its threads.
func Find(id int) (int, error) {
	status, statusErr := read(id, procfs.Proc.NewStatus)
	stat, statErr := read(id, procfs.Proc.Stat)
	switch {
	case statusErr != nil || statErr != nil:
		return 0, fmt.Errorf("no process has PID %d; look it up with ps or pgrep", id)
	case stat.Flags&kernelThread != 0:
		return 0, fmt.Errorf("PID %d is a kernel thread; give the PID of the server", id)
	case hasExited(stat):
		return 0, fmt.Errorf("process %d has exited; give the PID of a running server", id)
	case status.TGID == os.Getpid():
		return 0, fmt.Errorf("PID %d is llmtrace itself; give the PID of the server", id)
	}
	return status.TGID, nil
}

// LiveThread returns an ID under which a process's memory and files can be reached. That is its
// PID, unless the main thread has exited and left others running.
func LiveThread(pid int) int {
	hasMemory := func(id int) bool {
		_, err := os.Readlink(Path(id, "exe"))
		return !errors.Is(err, fs.ErrNotExist)
	}
	if hasMemory(pid) {
		return pid
	}
	threads, _ := os.ReadDir(Path(pid, "task"))
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil && hasMemory(id) {
			return id
		}
	}
	return pid
}

// Stat reads /proc/PID/stat. The sizes are a live thread's, since those of a main thread that has
// exited are zero. alive is false once every thread has.
func Stat(pid int) (stat procfs.ProcStat, alive bool) {
	stat, err := read(pid, procfs.Proc.Stat)
	if err != nil || hasExited(stat) {
		return stat, false
	}
	if stat.State == zombie {
		live, _ := read(LiveThread(pid), procfs.Proc.Stat)
		stat.RSS, stat.VSize = live.RSS, live.VSize
	}
	return stat, true
}

// read parses one of a process's files in /proc.
func read[T any](pid int, parse func(procfs.Proc) (T, error)) (none T, err error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return none, err
	}
	return parse(proc)
}

const zombie = "Z"

func hasExited(stat procfs.ProcStat) bool { return stat.State == zombie && stat.NumThreads <= 1 }

// Describe returns the identity of a process. What cannot be read is left empty.
func Describe(pid int) event.Process {
	var described event.Process
	pid = LiveThread(pid)
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return described
	}
	if stat, err := proc.Stat(); err == nil {
		described.Parent = stat.PPID
		described.Forked = stat.Flags&forkedWithoutExec != 0
		described.Command = []string{stat.Comm}
	}
	if arguments := Arguments(pid); len(arguments) > 0 {
		described.Command = Redact(arguments)
	}
	described.Executable, _ = proc.Executable()
	if status, err := proc.NewStatus(); err == nil {
		described.User = strconv.FormatUint(status.UIDs[0], 10)
		if account, err := user.LookupId(described.User); err == nil {
			described.User = account.Username
		}
	}
	return described
}

// Arguments returns the command line as it is. It must pass through Redact to be recorded.
func Arguments(pid int) []string {
	arguments, _ := read(LiveThread(pid), procfs.Proc.CmdLine)
	return arguments
}

// Environment returns the environment that a process started with. It must pass through Settings
// to be recorded.
func Environment(pid int) []string {
	environment, _ := read(LiveThread(pid), procfs.Proc.Environ)
	return environment
}

// Name returns a process's short name, or "" if there is no such process.
func Name(pid int) string {
	name, _ := read(pid, procfs.Proc.Comm)
	return name
}

// ProcessorTime returns the time that all of a process's threads have run.
func ProcessorTime(pid int) (used time.Duration, alive bool) {
	stat, alive := Stat(pid)
	return time.Duration(stat.CPUTime() * float64(time.Second)), alive
}

// Tree returns root and its live descendants, parents first. It leaves out llmtrace itself.
func Tree(root int) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && !hasExited(stat) && proc.PID != os.Getpid() {
			children[stat.PPID] = append(children[stat.PPID], proc.PID)
		}
	}
	return descend(root, children), nil
}

// OpenFiles returns the paths of the files that a process has open.
func OpenFiles(pid int) []string {
	paths, _ := read(LiveThread(pid), procfs.Proc.FileDescriptorTargets)
	return paths
}

// UnderSeccomp reports whether a process has a system call filter.
func UnderSeccomp(pid int) bool {
	status, _ := os.ReadFile(Path(pid, "status"))
	return seccompFilter.Match(status)
}

// Path returns the path of one of a process's files in /proc.
func Path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Denied reports whether err means that llmtrace may not look into a process.
func Denied(err error) bool { return errors.Is(err, fs.ErrPermission) }
