package probe

import (
	"cmp"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
)

// The null, legacy and per-thread handles are 0, 1 and 2. They mean the thread's current device.
const lastDefaultStream = 2

// stream is where a stream's maker was at the time.
type stream struct {
	device int
	// context is the thread's number where it was set before the attach. No handle is that small.
	context uint64
}

func (d *Decoder) noteStream(t *thread, r *row, record *bpf.Call) {
	if record.Code != 0 {
		return
	}
	// A stream also ends with its context, unseen, and its handle is used again.
	delete(d.streams, record.Result)
	if len(d.streams) < maxHandles {
		d.streams[record.Result] = stream{d.currentDevice(t, r, record), cmp.Or(t.context(), uint64(record.Header.Tid))}
	}
}

// locateByStream never falls back on the thread, which may use streams of any device. Calls of
// unknown device are placed together if they share a context, so an unseen stream stands for its own.
func (d *Decoder) locateByStream(call *event.Call, library Library, handle uint64) {
	made, seen := d.streams[handle]
	if !seen {
		made = stream{library.deviceNumber(event.UnknownDevice), handle}
	}
	call.Device = made.device
	if library != HIP {
		call.Context = made.context
	}
}
