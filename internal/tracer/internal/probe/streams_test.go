package probe

import (
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

func allocateOn(d *Decoder, function string, stream uint64) *event.Call {
	return d.Decode(succeeded(function, 0x7000, 8, 4096, stream))
}

func TestMemoryFromAStreamIsOnTheStreamsDevice(t *testing.T) {
	const kept, reused, destroyed, failed, stranger = 0x100, 0x200, 0x300, 0x400, 0x500
	for _, api := range []struct {
		setDevice, make, destroy, allocate string
		first, unknown                     int
	}{
		{"cudaSetDevice", "cuStreamCreate", "cuStreamDestroy", "cuMemAllocAsync", 0, event.UnknownDevice},
		{"cudaSetDevice", "cuStreamCreateWithPriority", "cuStreamDestroy", "cudaMallocAsync", 0, event.UnknownDevice},
		{"hipSetDevice", "hipStreamCreate", "hipStreamDestroy", "hipMallocAsync", event.FirstHIP, event.UnknownHIPDevice},
	} {
		d := NewDecoder(true)
		d.Decode(succeeded(api.setDevice, 0, 1))
		for _, stream := range []uint64{kept, reused, destroyed} {
			d.Decode(succeeded(api.make, stream))
		}
		d.Decode(succeeded(api.destroy, 0, destroyed))
		failure := succeeded(api.make, failed)
		failure.Code = 2
		d.Decode(failure)
		d.Decode(succeeded(api.setDevice, 0, 2))
		d.Decode(succeeded(api.make, reused))
		d.Decode(succeeded(api.setDevice, 0, 3))
		for stream, want := range map[uint64]int{
			0: api.first + 3, 1: api.first + 3, 2: api.first + 3, kept: api.first + 1, reused: api.first + 2,
			destroyed: api.unknown, failed: api.unknown, stranger: api.unknown,
		} {
			if got := allocateOn(d, api.allocate, stream).Device; got != want {
				t.Errorf("%s on stream %#x is on device %d, want %d", api.allocate, stream, got, want)
			}
		}
	}
}

func TestStreamsOfUnknownDeviceShareAContextOnlyIfTheyWereMadeInOne(t *testing.T) {
	d := NewDecoder(false)
	for stream, thread := range map[uint64]uint32{0x100: 7, 0x200: 7, 0x300: 8} {
		making := succeeded("cuStreamCreate", stream)
		making.Header.Tid = thread
		d.Decode(making)
	}
	d.Decode(succeeded("cuCtxSetCurrent", 0, 0x9000))
	d.Decode(succeeded("cuStreamCreate", 0x400))
	d.Decode(succeeded("cuCtxSetCurrent", 0, 0xa000))
	for stream, want := range map[uint64]uint64{0x100: 7, 0x200: 7, 0x300: 8, 0x400: 0x9000, 0x500: 0x500, 0: 0xa000} {
		if got := allocateOn(d, "cuMemAllocAsync", stream); got.Device != event.UnknownDevice || got.Context != want {
			t.Errorf("stream %#x gave %+v, want context %#x", stream, got, want)
		}
	}
}

func TestAStreamPastTheLimitHasNoDevice(t *testing.T) {
	const first, last = 0x100, 0x100 + maxHandles
	d, making := NewDecoder(true), succeeded("hipStreamCreate", 0)
	for making.Result = first; making.Result <= last; making.Result++ {
		d.Decode(making)
	}
	d.Decode(succeeded("hipSetDevice", 0, 1))
	d.Decode(succeeded("hipStreamCreate", first))
	for stream, want := range map[uint64]int{first: event.FirstHIP + 1, last - 1: event.FirstHIP, last: event.UnknownHIPDevice} {
		if got := allocateOn(d, "hipMallocAsync", stream).Device; got != want {
			t.Errorf("stream %#x is on device %d, want %d", stream, got, want)
		}
	}
}
