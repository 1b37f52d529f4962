package probe

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/ianlancetaylor/demangle"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// maxKernels bounds the names that are kept for one process.
const maxKernels = 1 << 15

// stubPrefix is in the name of the function that nvcc writes for each kernel, unless that is inlined.
const stubPrefix = "__device_stub_"

// Kernels names one process's kernels by their handles. The zero value is ready for use.
type Kernels struct{ names map[uint64]kernelName }

type kernelName struct {
	text   string
	naming event.Naming
}

func (k *Kernels) set(handle uint64, name kernelName) {
	if k.names == nil {
		k.names = map[uint64]kernelName{}
	}
	if _, known := k.names[handle]; name.text != "" && (known || len(k.names) < maxKernels) {
		k.names[handle] = name
	}
}

// Launcher is what is known of a process as it launches a kernel for the first time.
type Launcher struct {
	Space  code.Space
	Memory func() io.ReaderAt
	// Callers are return addresses, innermost first.
	Callers []uint64
}

// Learn takes a record for which IsWork holds. text gives what the probe copied from an address.
func (k *Kernels) Learn(record *bpf.Call, text func(address uint64) []byte, launcher Launcher) {
	switch r := workRowOf(record.Row); {
	case r.lookup && record.Code == 0:
		k.set(record.Result, kernelName{readableKernel(remote.Bytes(text(record.Args[2])).CString(0)), event.ByLookup})
	case r.alias && record.Code == 0:
		k.set(record.Result, k.names[record.Args[1]])
	case r.launchesKernel() && k.names[record.Args[0]].text == "":
		k.set(record.Args[0], k.find(record.Args[0], record.Args[2], launcher))
	}
}

// find names the kernel behind a handle. inner is the handle that a runtime passed on to the driver, or 0.
func (k *Kernels) find(handle, inner uint64, l Launcher) kernelName {
	if name, known := k.names[inner]; known {
		return name
	}
	if symbol, _ := symbolAt(l.Space, handle); symbol != "" {
		return kernelName{readableKernel(symbol), event.ByStub}
	}
	caller := ""
	for _, address := range l.Callers {
		symbol, module := symbolAt(l.Space, address-1)
		if _, kernel, isStub := strings.Cut(symbol, stubPrefix); isStub {
			return kernelName{readableKernel(stubbedName(symbol, kernel)), event.ByStub}
		}
		if module != nil && Classify(module.Name, false) != Driver && !strings.HasPrefix(strings.TrimLeft(symbol, "_"), "cuda") {
			if caller = readableKernel(symbol); caller == "" {
				caller = fmt.Sprintf("%s+%#x", module.Name, address-module.Start+module.Offset)
			}
			break
		}
	}
	for _, handle := range []uint64{inner, handle} {
		if name := nameBehind(l, handle); name != "" {
			return kernelName{readableKernel(name), event.ByHandle}
		}
	}
	return kernelName{caller, event.ByCaller}
}

// stubbedName takes the kernel's own symbol out of its stub's, which is mangled once more.
func stubbedName(symbol, afterPrefix string) string {
	const maxLengthLog2 = 14
	if plain := code.Demangle(symbol, demangle.NoParams, demangle.MaxLength(maxLengthLog2)); plain != symbol {
		_, afterPrefix, _ = strings.Cut(plain, stubPrefix)
	}
	return afterPrefix
}

func symbolAt(space code.Space, address uint64) (string, *code.Module) {
	module := space.Find(address)
	if module == nil {
		return "", nil
	}
	object, bias, err := module.Object()
	if err != nil {
		return "", module
	}
	return object.SymbolAt(address - bias), module
}

var identifier = regexp.MustCompile(`^[A-Za-z_][\w.$]{3,}$`)

// nameBehind looks for a name at the start of what a handle points to. NVIDIA documents no layout.
func nameBehind(l Launcher, handle uint64) string {
	const words, longest = 4, 2048
	if handle == 0 || l.Space.Find(handle) != nil {
		return ""
	}
	memory := l.Memory()
	start := remote.Read(memory, handle, 8*words)
	for word := range words {
		if name := remote.CString(memory, start.Word(8*word), longest); identifier.MatchString(name) {
			return name
		}
	}
	return ""
}

// readableKernel keeps template arguments, since they are often all that says what a kernel does.
func readableKernel(symbol string) string {
	const maxLengthLog2 = 8
	name := code.Demangle(symbol, demangle.NoParams, demangle.NoClones, demangle.MaxLength(maxLengthLog2))
	return strings.ToValidUTF8(name[:min(len(name), 1<<maxLengthLog2)], "")
}

// Tally describes a sum.
func (k *Kernels) Tally(key bpf.TallyKey, sum bpf.Tally) event.Tally {
	tally := event.Tally{Calls: sum.Calls, Failures: sum.Failures, Bytes: sum.Bytes, Time: time.Duration(sum.Nanoseconds)}
	r := workRowOf(key.Row)
	if r == nil {
		return tally
	}
	tally.Call = r.name
	if r.launchesKernel() {
		tally.Kernel, tally.Naming = k.names[key.Subject].text, k.names[key.Subject].naming
	} else if r.work == event.Copies {
		tally.Direction = r.direction
		if r.direction == 0 {
			tally.Direction = event.Direction(key.Subject + 1)
		}
	}
	return tally
}
