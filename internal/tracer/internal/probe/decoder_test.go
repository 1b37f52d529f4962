package probe

import (
	"slices"
	"testing"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
)

// succeeded is the record of a call that wrote result through its first argument.
func succeeded(name string, result uint64, arguments ...uint64) *bpf.Call {
	record := &bpf.Call{Row: uint16(slices.IndexFunc(rows, func(r row) bool { return r.name() == name })), Result: result, Depth: 1}
	copy(record.Args[:], arguments)
	return record
}

func TestMemoryFromAPoolIsOnThePoolsDevice(t *testing.T) {
	const out, found, made, stranger, onDevice = 8, 0x100, 0x200, 0x300, 1
	for _, api := range []struct {
		setDevice, find, make, allocate string
		first, unknown                  int
	}{
		{"cudaSetDevice", "cuDeviceGetDefaultMemPool", "cuMemPoolCreate", "cuMemAllocFromPoolAsync", 0, event.UnknownDevice},
		{"hipSetDevice", "hipDeviceGetDefaultMemPool", "hipMemPoolCreate", "hipMallocFromPoolAsync", event.FirstHIP, event.UnknownHIPDevice},
	} {
		d := NewDecoder(true)
		d.Decode(succeeded(api.setDevice, 0, 1))
		d.Decode(succeeded(api.find, found, out, 2))
		making := succeeded(api.make, made, out)
		making.Extra = 3<<32 | onDevice
		d.Decode(making)
		for pool, want := range map[uint64]int{found: api.first + 2, made: api.first + 3, stranger: api.unknown} {
			if got := d.Decode(succeeded(api.allocate, 0x7000, out, 4096, pool)).Device; got != want {
				t.Errorf("%s from pool %#x is on device %d, want %d", api.allocate, pool, got, want)
			}
		}
	}
}

func TestHIPResetsTheCurrentDevice(t *testing.T) {
	d := NewDecoder(true)
	d.Decode(succeeded("hipSetDevice", 0, 1))
	if got := d.Decode(succeeded("hipDeviceReset", 0)); got.Op != event.ResetDevice || got.Device != event.FirstHIP+1 {
		t.Errorf("got %+v", got)
	}
}
