package probe

import "github.com/llmtrace/llmtrace/internal/event"

// hipRows are libamdhip64's, which is the lowest layer of ROCm that knows what was asked for. The
// layout of hipMemCreate's properties differs between releases, so it is taken to use the current device.
var hipRows = []row{
	{symbols: "hipMalloc", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "hipExtMallocWithFlags", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "hipMallocPitch", op: event.Allocate, memory: device, address: result, pitched: true},
	{symbols: "hipMemAllocPitch", op: event.Allocate, memory: device, address: result, pitched: true},
	{symbols: "hipMallocManaged", op: event.Allocate, memory: device, address: result, bytes: arg1},
	{symbols: "hipMallocAsync", op: event.Allocate, memory: device, address: result, bytes: arg1, stream: arg2},
	{symbols: "hipMallocFromPoolAsync", op: event.Allocate, memory: device, address: result, bytes: arg1, handle: arg2},
	{symbols: "hipFree", op: event.Free, memory: device, address: arg0},
	{symbols: "hipFreeAsync", op: event.Free, memory: device, address: arg0},

	{symbols: "hipHostMalloc", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "hipHostAlloc", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "hipMallocHost", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "hipMemAllocHost", op: event.Allocate, memory: pinned, address: result, bytes: arg1},
	{symbols: "hipHostRegister", op: event.Allocate, memory: pinned, address: arg0, bytes: arg1},
	{symbols: "hipHostFree", op: event.Free, memory: pinned, address: arg0},
	{symbols: "hipFreeHost", op: event.Free, memory: pinned, address: arg0},
	{symbols: "hipHostUnregister", op: event.Free, memory: pinned, address: arg0},

	{symbols: "hipMemCreate", op: event.CreatePhysical, memory: device, handle: result, bytes: arg1},
	{symbols: "hipMemMap", op: event.MapPhysical, memory: device, address: arg0, bytes: arg1, handle: arg3},
	{symbols: "hipMemUnmap", op: event.UnmapPhysical, memory: device, address: arg0, bytes: arg1},
	{symbols: "hipMemRetainAllocationHandle", op: event.RetainPhysical, memory: device, handle: result},
	{symbols: "hipMemRelease", op: event.ReleasePhysical, memory: device, handle: arg0},

	{symbols: "hipMemPoolCreate", op: event.OpenPool, memory: device, handle: result, location: arg1, locationOffset: 8},
	{symbols: "hipDeviceGetDefaultMemPool", op: event.OpenPool, memory: device, handle: result, device: arg1},
	{symbols: "hipDeviceGetMemPool", op: event.OpenPool, memory: device, handle: result, device: arg1},

	{symbols: "hipStreamCreate", selects: makeStream, handle: result},
	{symbols: "hipStreamCreateWithFlags", selects: makeStream, handle: result},
	{symbols: "hipStreamCreateWithPriority", selects: makeStream, handle: result},
	{symbols: "hipStreamDestroy", selects: destroyStream},

	{symbols: "hipDeviceReset", op: event.ResetDevice, memory: device},
	{symbols: "hipSetDevice", selects: setHIPDevice},
}

// deviceNumber is how events number the device that a library calls ordinal. A negative one is unknown.
func (l Library) deviceNumber(ordinal int32) int {
	switch {
	case l != HIP:
		return max(int(ordinal), event.UnknownDevice)
	case ordinal < 0 || ordinal >= event.UnknownHIPDevice-event.FirstHIP:
		return event.UnknownHIPDevice
	}
	return event.FirstHIP + int(ordinal)
}

// hipDevice returns a thread's current device, which is the first until it chooses another.
func (d *Decoder) hipDevice(t *thread) int {
	switch {
	case t.hipDevice != 0:
		return t.hipDevice
	case d.seenFromStart:
		return event.FirstHIP
	}
	return event.UnknownHIPDevice
}
