// Package probe knows which functions take and give back memory, and what their arguments mean.
package probe

import (
	"runtime"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
)

// operand says where a field of an event.Call is found.
type operand uint8

const (
	absent operand = iota
	arg0
	arg1
	arg2
	arg3
	arg4
	// result is what the first argument points to on return.
	result
)

// selection is a change to a thread's current context or device, or to the streams that stand for one.
type selection uint8

const (
	setContext selection = iota + 1
	pushContext
	popContext
	setDevice
	setHIPDevice
	makeStream
	destroyStream
)

// row describes one function.
type row struct {
	// symbols are its exported forms, separated by spaces. Reports call it by the first, less any
	// version.
	symbols                        string
	op                             event.Op
	memory                         event.Memory
	address, bytes, handle, device operand
	selects                        selection
	// stream is set where the memory is on a stream's device, whichever is current.
	stream operand
	// pitched functions write a row's length through arg1 and take the width and height after it.
	pitched bool
	// location points, locationOffset bytes in, to a CUmemLocation.
	location       operand
	locationOffset uint8
	// fails is set on a function that is called only to report a failure.
	fails bool
	// library is filled in by rowsOf.
	library Library
}

const (
	device = event.DeviceMemory
	pinned = event.PinnedMemory
)

// driverRows leave out the unversioned forms that take 32-bit pointers.
var driverRows = []row{
	{symbols: "cuMemAlloc_v2", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "cuMemAllocPitch_v2", op: event.Allocate, memory: device, address: result, pitched: true},
	{symbols: "cuMemAllocManaged", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "cuMemAllocAsync cuMemAllocAsync_ptsz", op: event.Allocate, memory: device, address: result, bytes: arg1, stream: arg2},
	{symbols: "cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz", op: event.Allocate, memory: device, address: result, bytes: arg1, handle: arg2},
	{symbols: "cuMemFree_v2", op: event.Free, memory: device, address: arg0},
	{symbols: "cuMemFreeAsync cuMemFreeAsync_ptsz", op: event.Free, memory: device, address: arg0},

	{symbols: "cuMemAllocHost_v2", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "cuMemHostAlloc", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "cuMemHostRegister cuMemHostRegister_v2", op: event.Allocate, memory: pinned, address: arg0, bytes: arg1},
	{symbols: "cuMemFreeHost", op: event.Free, memory: pinned, address: arg0},
	{symbols: "cuMemHostUnregister", op: event.Free, memory: pinned, address: arg0},

	{symbols: "cuMemCreate", op: event.CreatePhysical, memory: device, handle: result, bytes: arg1, location: arg2, locationOffset: 8},
	{symbols: "cuMemMap", op: event.MapPhysical, memory: device, address: arg0, bytes: arg1, handle: arg3},
	{symbols: "cuMemUnmap", op: event.UnmapPhysical, memory: device, address: arg0, bytes: arg1},
	{symbols: "cuMemRetainAllocationHandle", op: event.RetainPhysical, memory: device, handle: result},
	{symbols: "cuMemRelease", op: event.ReleasePhysical, memory: device, handle: arg0},

	{symbols: "cuMemPoolCreate", op: event.OpenPool, memory: device, handle: result, location: arg1, locationOffset: 8},
	{symbols: "cuMemGetDefaultMemPool", op: event.OpenPool, memory: device, handle: result, location: arg1},
	{symbols: "cuMemGetMemPool", op: event.OpenPool, memory: device, handle: result, location: arg1},
	{symbols: "cuDeviceGetDefaultMemPool", op: event.OpenPool, memory: device, handle: result, device: arg1},
	{symbols: "cuDeviceGetMemPool", op: event.OpenPool, memory: device, handle: result, device: arg1},

	{symbols: "cuCtxCreate cuCtxCreate_v2", op: event.CreateContext, memory: device, handle: result, device: arg2},
	{symbols: "cuCtxCreate_v3", op: event.CreateContext, memory: device, handle: result, device: arg4},
	{symbols: "cuCtxCreate_v4", op: event.CreateContext, memory: device, handle: result, device: arg3},
	{symbols: "cuCtxDestroy cuCtxDestroy_v2", op: event.DestroyContext, memory: device, handle: arg0},
	{symbols: "cuDevicePrimaryCtxRetain", op: event.RetainPrimary, memory: device, handle: result, device: arg1},
	{symbols: "cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2", op: event.ReleasePrimary, memory: device, device: arg0},
	{symbols: "cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2", op: event.ResetDevice, memory: device, device: arg0},
	{symbols: "cuCtxSetCurrent", selects: setContext},
	{symbols: "cuCtxPushCurrent cuCtxPushCurrent_v2", selects: pushContext},
	{symbols: "cuCtxPopCurrent cuCtxPopCurrent_v2", selects: popContext},

	// Rarer ways to make a stream are not worth their probes: its device is then unknown.
	{symbols: "cuStreamCreate", selects: makeStream, handle: result},
	{symbols: "cuStreamCreateWithPriority", selects: makeStream, handle: result},
	{symbols: "cuStreamDestroy_v2", selects: destroyStream},

	{symbols: "cuModuleLoad", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuModuleLoadData", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuModuleLoadDataEx", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuModuleLoadFatBinary", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuLibraryLoadData", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuLibraryLoadFromFile", op: event.LoadModule, memory: device, handle: result},
	{symbols: "cuModuleUnload", op: event.UnloadModule, memory: device, handle: arg0},
	{symbols: "cuLibraryUnload", op: event.UnloadModule, memory: device, handle: arg0},

	{symbols: "cuGraphInstantiate cuGraphInstantiate_v2", op: event.CreateGraph, memory: device, handle: result},
	{symbols: "cuGraphInstantiateWithFlags", op: event.CreateGraph, memory: device, handle: result},
	{symbols: "cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz", op: event.CreateGraph, memory: device, handle: result},
	{symbols: "cuGraphExecDestroy", op: event.DestroyGraph, memory: device, handle: arg0},
}

// runtimeRows add to the driver's only what fails or is served before it reaches a probe there,
// and the current device.
var runtimeRows = []row{
	{symbols: "cudaMalloc", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "cudaMallocPitch", op: event.Allocate, memory: device, address: result, pitched: true},
	{symbols: "cudaMallocManaged", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "cudaMallocAsync cudaMallocAsync_ptsz", op: event.Allocate, memory: device, address: result, bytes: arg1, stream: arg2},
	{symbols: "cudaMallocFromPoolAsync cudaMallocFromPoolAsync_ptsz", op: event.Allocate, memory: device, address: result, bytes: arg1, handle: arg2},
	{symbols: "cudaFree", op: event.Free, memory: device, address: arg0},
	{symbols: "cudaFreeAsync cudaFreeAsync_ptsz", op: event.Free, memory: device, address: arg0},
	{symbols: "cudaMallocHost", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "cudaHostAlloc", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "cudaHostRegister", op: event.Allocate, memory: pinned, address: arg0, bytes: arg1},
	{symbols: "cudaFreeHost", op: event.Free, memory: pinned, address: arg0},
	{symbols: "cudaHostUnregister", op: event.Free, memory: pinned, address: arg0},
	{symbols: "cudaGraphInstantiate", op: event.CreateGraph, memory: device, handle: result},
	{symbols: "cudaGraphInstantiateWithFlags", op: event.CreateGraph, memory: device, handle: result},
	{symbols: "cudaGraphExecDestroy", op: event.DestroyGraph, memory: device, handle: arg0},
	{symbols: "cudaSetDevice", selects: setDevice},
}

// ggmlRows get no return probe: C++ exceptions pass through these functions, and Go programs
// hold them.
var ggmlRows = []row{
	bufferInitRow(),
	{symbols: "ggml_backend_buffer_free", op: event.FreeBuffer, memory: event.HostMemory},
}

// besideCopyRows serve Ollama, which frees buffers through a stripped copy of ggml_backend_buffer_free.
// That copy still calls this function. Every step calls it too, so other programs are spared the probe.
var besideCopyRows = []row{
	{symbols: "ggml_aligned_free", op: event.FreeBuffer, memory: event.HostMemory, address: arg0},
}

// bufferInitRow allows for the table of functions that is passed by value after the buffer type:
// on x86-64 it goes on the stack, and on arm64 its address takes a register.
func bufferInitRow() row {
	r := row{symbols: "ggml_backend_buffer_init", op: event.CreateBuffer, memory: event.HostMemory, handle: arg0, address: arg1, bytes: arg2}
	if runtime.GOARCH == "arm64" {
		r.address, r.bytes = arg2, arg3
	}
	return r
}

// rows is indexed by bpf.Cookie.Row.
var rows = slices.Concat(
	rowsOf(Driver, driverRows), rowsOf(Runtime, runtimeRows), rowsOf(HIP, hipRows),
	rowsOf(GGML, ggmlRows), rowsOf(GGMLBesideCopy, besideCopyRows),
	rowsOf(Torch, shortageRows), rowsOf(TorchTensors, tensorRows),
)

func rowsOf(library Library, table []row) []row {
	table = slices.Clone(table)
	for i := range table {
		table[i].library = library
	}
	return table
}

// name is what reports call the function.
func (r *row) name() string {
	first, _, _ := strings.Cut(r.symbols, " ")
	return withoutVersion(first)
}

func withoutVersion(symbol string) string {
	name, _, _ := strings.Cut(symbol, "_v")
	return name
}

// Of nested calls in one family, such as cudaMalloc around cuMemAlloc, the probes report only one. A
// call's family is its event.Op, and pinnedFamilies is added for pinned memory. The probes know 32.
const pinnedFamilies = 29

func (r *row) cookie(index int) bpf.Cookie {
	cookie := bpf.Cookie{Row: uint16(index), Family: uint8(r.op)}
	switch r.op {
	case event.CreatePhysical:
		cookie.Family = uint8(event.Allocate)
	case event.Free, event.UnmapPhysical, event.ReleasePhysical:
		cookie.Behaviour = bpf.Releases | bpf.NamesNoSite
	case event.DestroyContext, event.ReleasePrimary, event.ResetDevice, event.UnloadModule, event.DestroyGraph:
		cookie.Behaviour = bpf.Releases | bpf.Urgent
	case event.CreateContext, event.RetainPrimary, event.LoadModule, event.CreateGraph:
		// NVML is read at once, so that what these cost is told from what follows.
		cookie.Behaviour = bpf.Urgent
	case event.CreateBuffer:
		// A dry run makes buffers without memory by the thousand.
		cookie.Behaviour, cookie.RequiredArgument = bpf.EntryOnly|bpf.Urgent, uint8(r.address-arg0)
	case event.FreeBuffer:
		cookie.Behaviour = bpf.EntryOnly | bpf.NamesNoSite
		if r.address == absent {
			cookie.Behaviour |= bpf.FirstIsStruct
		}
	}
	if r.memory == pinned {
		// A staging buffer that is taken inside a call for device memory does not stand for that call.
		cookie.Family += pinnedFamilies
	}
	switch {
	case r.onTensors():
		cookie.Behaviour, cookie.Family = r.tensorBehaviour(), 0
	case r.selects == setDevice || r.selects == setHIPDevice || r.selects == makeStream:
		cookie.Behaviour = bpf.Selects
	case r.selects != 0:
		cookie.Behaviour = bpf.Selects | bpf.EntryOnly
	case r.pitched:
		cookie.ExtraArgument = 1
	case r.location != absent:
		cookie.ExtraArgument, cookie.ExtraOffset = uint8(r.location-arg0), r.locationOffset
	}
	if r.address == result || r.handle == result {
		cookie.Behaviour |= bpf.FirstIsResult
	}
	return cookie
}
