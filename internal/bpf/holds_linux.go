package bpf

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// holdsEnabled is the key whose presence lets the programs stop a process.
const holdsEnabled = uint32(0)

// Holds is the set of processes that the programs have stopped. A watched process is stopped when
// it maps a probed library, or is forked with one, and a Held record says so.
type Holds struct{ set *ebpf.Map }

// Holds returns the set, which starts disabled.
func (p *Probes) Holds() Holds { return Holds{p.objects.Held} }

// OpenHolds takes over a descriptor that came from File in another process.
func OpenHolds(descriptor int) (Holds, error) {
	set, err := ebpf.NewMapFromFD(descriptor)
	return Holds{set}, err
}

// File returns a new descriptor of the set.
func (h Holds) File() (*os.File, error) { return duplicate(h.set.FD(), "holds") }

func duplicate(descriptor int, name string) (*os.File, error) {
	copied, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), name), nil
}

// Enable lets the programs stop processes.
func (h Holds) Enable() error { return h.set.Put(holdsEnabled, holdsEnabled) }

// Release lets a held process go on.
func (h Holds) Release(pid int) {
	// The entry goes after the signal, in case we die in between. By then the process may be held
	// again, for its next library. That hold must keep its entry, and a second signal would end it too soon.
	var released, found uint32
	_ = h.set.Lookup(uint32(pid), &released)
	_ = unix.Kill(pid, unix.SIGCONT)
	if h.set.LookupAndDelete(uint32(pid), &found) == nil && found != released {
		_ = h.set.Put(uint32(pid), found)
	}
}

// Disable ends holding and releases every held process.
func (h Holds) Disable() error {
	_ = h.set.Delete(holdsEnabled)
	for {
		var pid uint32
		if err := h.set.NextKey(nil, &pid); errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		h.Release(int(pid))
	}
}
