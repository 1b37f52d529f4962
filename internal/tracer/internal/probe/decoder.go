package probe

import (
	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
)

// Decoder turns the call records of one process into events. Most calls name no device, so it
// follows each thread's current context and device.
type Decoder struct {
	// seenFromStart means that a thread which was not seen to choose a device has chosen none.
	seenFromStart bool
	threads       map[uint32]*thread
	// places holds the contexts and pools whose device is known.
	places map[uint64]place
	// streams holds the live streams that were seen being made.
	streams map[uint64]stream
}

// maxHandles bounds each table of handles. The device of one past it is unknown.
const maxHandles = 1 << 16

type place struct {
	memory event.Memory
	device int
}

type thread struct {
	// contexts is the known top of the thread's context stack.
	contexts []uint64
	// device is the one chosen through libcudart.
	device int
	// hipDevice is the one chosen through HIP, or 0.
	hipDevice int
	// justSetContext is set while the thread's last record was a cuCtxSetCurrent inside another call.
	justSetContext bool
}

// NewDecoder returns a decoder for one process.
func NewDecoder(seenFromStart bool) *Decoder {
	return &Decoder{seenFromStart: seenFromStart, threads: map[uint32]*thread{}, places: map[uint64]place{}, streams: map[uint64]stream{}}
}

// ForgetThread drops the state of a thread that has ended.
func (d *Decoder) ForgetThread(tid uint32) { delete(d.threads, tid) }

// Decode returns the event for a record, without its stack, or nil if it moves no memory.
func (d *Decoder) Decode(record *bpf.Call) *event.Call {
	call := event.Call{Thread: int(record.Header.Tid), Code: int(record.Code), Device: event.UnknownDevice, Memory: event.HostMemory}
	switch record.Row {
	case bpf.RowMmap:
		call.Name, call.Op, call.Address, call.Bytes = "mmap", event.MapFile, record.Result, record.Args[1]
		return &call
	case bpf.RowMunmap:
		call.Name, call.Op, call.Address, call.Bytes = "munmap", event.UnmapFile, record.Args[0], record.Args[1]
		return &call
	}

	r, t := &rows[record.Row], d.thread(record.Header.Tid)
	if r.selects != 0 {
		d.follow(t, r, record)
		return nil
	}
	t.justSetContext = false

	call.Name, call.Op, call.Memory = r.name(), r.op, r.memory
	call.Address, call.Bytes, call.Handle = r.address.of(record), r.bytes.of(record), r.handle.of(record)
	if r.onTensors() {
		return completeTensorCall(&call, r, record)
	}
	if r.pitched {
		// A failed call has no pitch, so the width stands in for it.
		call.Bytes = record.Args[2] * record.Args[3]
		if record.Code == 0 {
			call.Bytes = record.Extra * record.Args[3]
		}
	}
	if r.op == event.Free && call.Address == 0 {
		return nil
	}
	if r.memory != event.HostMemory {
		d.locate(&call, r, t, record)
	}
	if call.Code == 0 {
		d.learn(&call, t)
	}
	return &call
}

func (d *Decoder) thread(tid uint32) *thread {
	if d.threads[tid] == nil {
		d.threads[tid] = &thread{device: event.UnknownDevice}
	}
	return d.threads[tid]
}

func (o operand) of(record *bpf.Call) uint64 {
	switch o {
	case absent:
		return 0
	case result:
		return record.Result
	}
	return record.Args[o-arg0]
}

// locate fills in the context and device: from the arguments if they tell, or else from the thread.
func (d *Decoder) locate(call *event.Call, r *row, t *thread, record *bpf.Call) {
	if r.library != HIP {
		call.Context = t.context()
	}
	call.Device = r.library.deviceNumber(event.UnknownDevice)
	pool, poolKnown := d.places[call.Handle]
	switch {
	case r.device != absent:
		call.Device = r.library.deviceNumber(int32(r.device.of(record)))
	case r.location != absent:
		// Extra holds a CUmemLocation or a hipMemLocation: a kind, and then an ordinal.
		const onDevice, onHost, onLastHostKind = 1, 2, 4
		if kind := uint32(record.Extra); kind == onDevice {
			call.Device = r.library.deviceNumber(int32(record.Extra >> 32))
		} else if kind >= onHost && kind <= onLastHostKind {
			call.Memory = event.PinnedMemory
		}
	case r.op == event.Allocate && poolKnown:
		call.Memory, call.Device = pool.memory, pool.device
	case r.op == event.Allocate && call.Handle != 0:
		// A pool can be on any device.
		call.Context = 0
	case r.stream.of(record) > lastDefaultStream:
		d.locateByStream(call, r.library, r.stream.of(record))
	default:
		call.Device = d.currentDevice(t, r, record)
	}
}

func (d *Decoder) currentDevice(t *thread, r *row, record *bpf.Call) int {
	if r.library == HIP {
		return d.hipDevice(t)
	}
	return d.cudaDevice(t, r.library == Runtime || record.Depth > 1)
}

// cudaDevice returns a thread's current device, if that is known.
func (d *Decoder) cudaDevice(t *thread, throughRuntime bool) int {
	current, contextKnown := d.places[t.context()]
	switch {
	case contextKnown:
		return current.device
	case t.context() != 0:
		return event.UnknownDevice
	case t.device == event.UnknownDevice && d.seenFromStart && throughRuntime:
		// libcudart's documented default.
		return 0
	}
	return t.device
}

func (d *Decoder) learn(call *event.Call, t *thread) {
	switch call.Op {
	case event.CreateContext:
		t.push(call.Handle)
		fallthrough
	case event.RetainPrimary, event.OpenPool:
		if call.Handle != 0 {
			d.notePlace(call.Handle, place{call.Memory, call.Device})
		}
	case event.DestroyContext:
		delete(d.places, call.Handle)
		if t.context() == call.Handle {
			t.pop()
		}
	}
}

func (d *Decoder) notePlace(handle uint64, at place) {
	if _, known := d.places[handle]; known || len(d.places) < maxHandles {
		d.places[handle] = at
	}
}

func (d *Decoder) follow(t *thread, r *row, record *bpf.Call) {
	switch argument := record.Args[0]; r.selects {
	case makeStream:
		d.noteStream(t, r, record)
	case destroyStream:
		delete(d.streams, argument)
	case setContext:
		t.pop()
		if argument != 0 {
			t.push(argument)
		}
	case pushContext:
		t.push(argument)
	case popContext:
		t.pop()
	case setHIPDevice:
		if record.Code == 0 {
			t.hipDevice = HIP.deviceNumber(int32(argument))
		}
	case setDevice:
		if record.Code != 0 {
			break
		}
		t.device = Runtime.deviceNumber(int32(argument))
		if t.justSetContext && t.context() != 0 {
			d.notePlace(t.context(), place{event.DeviceMemory, t.device})
		} else if current, known := d.places[t.context()]; !known || current.device != t.device {
			// Older runtimes switch contexts only at the next call.
			t.pop()
			t.push(0)
		}
	}
	t.justSetContext = r.selects == setContext && record.Depth > 0
}

func (t *thread) context() uint64 {
	if len(t.contexts) == 0 {
		return 0
	}
	return t.contexts[len(t.contexts)-1]
}

func (t *thread) push(context uint64) {
	const maxDepth = 64
	if len(t.contexts) == maxDepth {
		t.contexts = t.contexts[1:]
	}
	t.contexts = append(t.contexts, context)
}

func (t *thread) pop() { t.contexts = t.contexts[:max(len(t.contexts)-1, 0)] }
