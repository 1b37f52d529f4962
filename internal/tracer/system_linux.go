package tracer

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/container"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

type linux struct {
	// devices is nil if there are none.
	devices *gpus
}

func openSystem(start *event.Start) system {
	start.Kernel = kernelRelease()
	return linux{openGPUs(start)}
}

// FindContainer returns the first process of the container with a name or ID.
func FindContainer(name string) (int, error) { return container.Machine("/").Find(name) }

func (linux) pids() []int { return process.List("/proc") }

func (s linux) sample() *event.Sample {
	if !s.devices.readable() {
		return nil
	}
	return s.devices.sample(true)
}

func (linux) now() uint64 {
	const nanosecondsPerTick = 1e7
	var sinceBoot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) // It fails only on a bad clock.
	return uint64(sinceBoot.Nano() / nanosecondsPerTick)
}

func (linux) vitals(pid int) (vitals, bool) {
	stat, alive := process.Stat(pid)
	footprint := &event.Footprint{Bytes: uint64(stat.ResidentMemory()), Source: "the resident set in /proc/PID/stat"}
	return vitals{incarnation{stat.Starttime, stat.Comm}, uint64(stat.VSize), footprint}, alive
}

func (linux) inferring(pids []int) []int {
	const fewestWorthAThread = 64
	found := make([]bool, len(pids))
	workers := min(runtime.GOMAXPROCS(0), len(pids)/fewestWorthAThread+1)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			var buffer procBuffer
			for i := worker; i < len(pids); i += workers {
				found[i] = buffer.inferring(pids[i])
			}
		})
	}
	group.Wait()
	var inferring []int
	for i, pid := range pids {
		if found[i] {
			inferring = append(inferring, pid)
		}
	}
	return inferring
}

// These begin and end the names of the files that an inference process maps.
var (
	inferencePrefixes = []string{
		"libggml", "libllama", "libwhisper", "libtorch_", "libonnxruntime", "libnvinfer", "libctranslate2", "libopenvino.",
		"libcuda.so", "libamdhip64", "sha256-",
	}
	inferenceSuffixes = []string{".gguf", ".safetensors"}
)

func mapsInferenceFile(maps string) bool {
	previous := ""
	for line := range strings.Lines(maps) {
		slash := strings.LastIndexByte(line, '/')
		if slash < 0 || line[slash:] == previous {
			continue
		}
		previous = line[slash:]
		name := strings.TrimSuffix(strings.TrimSuffix(previous[1:], "\n"), " (deleted)")
		if slices.ContainsFunc(inferencePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
			slices.ContainsFunc(inferenceSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			return true
		}
	}
	return false
}

// procBuffer reads the files of one process after another. With thousands of them, os.ReadFile's
// allocations and extra system calls would be much of a listing's time.
type procBuffer []byte

func (b *procBuffer) read(pid int, name string) []byte {
	file, err := unix.Open(process.Path(pid, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(file)
	for *b = (*b)[:0]; ; {
		*b = slices.Grow(*b, 16<<10)
		count, _ := unix.Read(file, (*b)[len(*b):cap(*b)])
		if count <= 0 {
			return *b
		}
		*b = (*b)[:len(*b)+count]
	}
}

func (b *procBuffer) inferring(pid int) bool {
	command := b.read(pid, "cmdline")
	if len(command) == 0 {
		// Its main thread may have exited and left others running.
		pid = process.LiveThread(pid)
		command = b.read(pid, "cmdline")
	}
	if len(command) == 0 {
		return false
	}
	if suggestsInference(strings.Split(strings.TrimRight(string(command), "\x00"), "\x00")) {
		return true
	}
	return mapsInferenceFile(string(b.read(pid, "maps")))
}

func (linux) read(pid int, deep bool) []event.Body {
	var bodies []event.Body
	// A process that cannot be looked into may be inferring, and a deep read then costs little.
	if deep || unreadable(pid) {
		collector := stream{origin: bpf.Now(), sink: func(e event.Event) { bodies = append(bodies, e.Body) }}
		collector.inspect(pid)
		return bodies
	}
	identity := process.Describe(pid)
	identity.Preexisting = true
	return withSurroundings(pid, &identity, []event.Body{&identity}, nil)
}

func unreadable(pid int) bool {
	_, err := os.Readlink(process.Path(pid, "exe"))
	return process.Denied(err)
}

// withSurroundings adds a process's container and what its engine says.
func withSurroundings(pid int, identity *event.Process, bodies []event.Body, files *process.Files) []event.Body {
	if c := containerOf(pid); c != nil {
		bodies = append(bodies, c)
	}
	return withEngine(pid, identity, bodies, files)
}

// containerOf leaves out llmtrace's own container, which would be said of every process.
func containerOf(pid int) *event.Container {
	c := container.Machine("/").Of(pid)
	if own := container.Machine("/").Of(os.Getpid()); c != nil && own != nil && *c == *own {
		return nil
	}
	return c
}
