package hostpid

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Matcher matches the PIDs of one driver.
type Matcher struct {
	// Marks are parts of a path, one of which each user of the driver has mapped.
	Marks []string

	reported []int
	matches  map[int]event.Holder
}

var onHost = sync.OnceValue(func() bool {
	const initialNamespace = "pid:[4026531836]"
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace == initialNamespace
})

// Match returns a PID, HostPID and Match for each reported PID. It searches again only when those
// have changed.
func (m *Matcher) Match(reported []int) map[int]event.Holder {
	reported = slices.Compact(slices.Sorted(slices.Values(reported)))
	if slices.Equal(reported, m.reported) {
		return m.matches
	}
	m.reported = reported
	// A driver that translates PIDs itself reports only ones that are its users here, or that may be.
	stranger := func(pid int) bool { isUser, err := m.isUser(pid); return !isUser && !process.Denied(err) }
	if onHost() || !slices.ContainsFunc(reported, stranger) {
		m.matches = map[int]event.Holder{}
		for _, pid := range reported {
			m.matches[pid] = event.Holder{PID: pid}
		}
	} else if exact := fromOuterProc(reported); exact != nil {
		m.matches = match(reported, exact, nil)
	} else if exact := fromTaskIterator(); exact != nil {
		m.matches = match(reported, exact, nil)
	} else {
		m.matches = match(reported, nil, m.users())
	}
	return m.matches
}

func (m *Matcher) isUser(pid int) (bool, error) {
	mapped, err := os.ReadFile(process.Path(process.LiveThread(pid), "maps"))
	return pid != os.Getpid() && slices.ContainsFunc(m.Marks, func(mark string) bool { return bytes.Contains(mapped, []byte(mark)) }), err
}

func (m *Matcher) users() []int {
	started := map[int]uint64{}
	for _, pid := range process.List("/proc") {
		if isUser, _ := m.isUser(pid); !isUser {
			continue
		}
		if stat, alive := process.Stat(pid); alive {
			started[pid] = stat.Starttime
		}
	}
	return slices.SortedFunc(maps.Keys(started), func(a, b int) int { return cmp.Or(cmp.Compare(started[a], started[b]), a-b) })
}

var pidsByLevel = regexp.MustCompile(`(?m)^NSpid:(.*)$`)

func levels(directory string) []string {
	status, _ := os.ReadFile(directory + "/status")
	if match := pidsByLevel.FindSubmatch(status); match != nil {
		return strings.Fields(string(match[1]))
	}
	return nil
}

// fromOuterProc reads the host's /proc, where that is mounted too, as at /host/proc. It returns nil
// where it is not.
func fromOuterProc(reported []int) map[int]int {
	mounts, _ := procfs.GetMounts()
	for _, mount := range mounts {
		if mount.FSType != "proc" || mount.Root != "/" {
			continue
		}
		depth := len(levels(mount.MountPoint+"/self")) - 1
		// Only the host's has kernel threads.
		if name, _ := os.ReadFile(mount.MountPoint + "/2/comm"); depth < 1 || string(name) != "kthreadd\n" {
			continue
		}
		exact := map[int]int{}
		for _, hostPID := range reported {
			directory := mount.MountPoint + "/" + strconv.Itoa(hostPID)
			if pids := levels(directory); len(pids) > depth {
				// Another container has a process of that number too.
				if pid, _ := strconv.Atoi(pids[depth]); sameProcess(directory, process.Path(pid, "")) {
					exact[hostPID] = pid
				}
			}
		}
		return exact
	}
	return nil
}

// sameProcess compares when two processes started and what they have mounted, which anyone may read.
func sameProcess(a, b string) bool {
	fingerprint := func(directory string) string {
		const startTimeAfterName = 19
		stat, _ := os.ReadFile(directory + "/stat")
		mounts, _ := os.ReadFile(directory + "/mountinfo")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startTimeAfterName {
			return string(fields[startTimeAfterName]) + string(mounts)
		}
		return directory
	}
	return fingerprint(a) == fingerprint(b)
}
