//go:build linux

package process

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Meter follows what one process has of the host.
type Meter struct {
	PID int

	at          time.Time
	processor   time.Duration
	majorFaults uint
	// waits holds each thread's time on the run queue. The kernel keeps no sum for a process.
	waits     map[int]uint64
	throttled map[string]time.Duration
}

// Read returns what has been used since the last Read, or nil if the process is gone.
func (m *Meter) Read() *event.HostUsage {
	stat, alive := Stat(m.PID)
	if !alive || stat.RSS == 0 {
		return nil
	}
	before := *m
	m.at, m.processor, m.majorFaults = time.Now(), time.Duration(stat.CPUTime()*float64(time.Second)), stat.MajFlt
	m.waits, m.throttled = threadWaits(m.PID), throttledTimes(m.PID)

	usage := &event.HostUsage{Resident: uint64(stat.ResidentMemory())}
	if before.at.IsZero() {
		return usage
	}
	usage.Over, usage.Processor = m.at.Sub(before.at).Truncate(time.Microsecond), max(m.processor-before.processor, 0).Round(time.Millisecond)
	usage.MajorFaults = uint64(m.majorFaults - min(before.majorFaults, m.majorFaults))
	if len(m.waits) > 0 {
		usage.RunQueue = new(time.Duration)
	}
	for thread, waited := range m.waits {
		*usage.RunQueue += time.Duration(waited - min(before.waits[thread], waited)).Truncate(time.Microsecond)
	}
	// Limits nest, and hold a process back at the same times, so the strictest stands for all.
	for group, total := range m.throttled {
		if earlier, known := before.throttled[group]; known && (usage.Throttled == nil || total-earlier > *usage.Throttled) {
			usage.Throttled = new(max(total-earlier, 0))
		}
	}
	return usage
}

func threadWaits(pid int) map[int]uint64 {
	const maxThreads = 4096
	waits := map[int]uint64{}
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads[:min(len(threads), maxThreads)] {
		// A kernel that keeps no such count gives zeros throughout.
		if counts, err := thread.Schedstat(); err == nil && counts.RunningNanoseconds > 0 {
			waits[thread.PID] = counts.WaitingNanoseconds
		}
	}
	return waits
}

// Version 2 of cgroups counts in microseconds, and version 1 in nanoseconds.
var throttledLine = regexp.MustCompile(`(?m)^throttled_(usec|time) (\d+)$`)

// throttledTimes reads the process's cgroup and those above it.
func throttledTimes(pid int) map[string]time.Duration {
	times := map[string]time.Duration{}
	groups, _ := read(LiveThread(pid), procfs.Proc.Cgroups)
	for _, group := range groups {
		root := "/sys/fs/cgroup"
		if slices.Contains(group.Controllers, "cpu") {
			root += "/cpu"
		} else if group.HierarchyID != 0 {
			continue
		}
		// A path that begins with .. is outside llmtrace's cgroup namespace, and joins to no folder here.
		for folder := path.Join(root, group.Path); strings.HasPrefix(folder+"/", root+"/"); folder = path.Dir(folder) {
			stat, _ := os.ReadFile(folder + "/cpu.stat")
			if match := throttledLine.FindSubmatch(stat); match != nil {
				count, _ := strconv.ParseInt(string(match[2]), 10, 64)
				if times[folder] = time.Duration(count); string(match[1]) == "usec" {
					times[folder] *= time.Microsecond
				}
			}
		}
	}
	return times
}
