package ggml

import (
	"strconv"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// considerPool recognises ggml's two kinds of CUDA scratch pool by their C++ class.
func (c *census) considerPool(address uint64, object remote.Bytes) {
	vtable := object.Word(0)
	class, known := c.classNames[vtable]
	if !known && len(c.classNames) < maxObjects {
		class = remote.ClassName(c.heap, vtable)
		c.classNames[vtable] = class
	}
	add := func(start, size uint64, virtual bool) {
		const alignment = 256
		if start > 1<<16 && start%alignment == 0 && size > 0 && size < maxBufferBytes && c.hasRoom(len(c.pools)) {
			device := int(object.Uint32(8))
			c.pools = append(c.pools, event.Region{
				Kind: event.ScratchPool, Memory: event.DeviceMemory, Device: device, Address: start, Bytes: size, Virtual: virtual, Type: "CUDA" + strconv.Itoa(device),
			})
		}
	}
	switch class {
	case "18ggml_cuda_pool_vmm":
		const objectBytes, granularity = 48, 64 << 10
		start, used, size := object.Word(16), object.Word(24), object.Word(32)
		if used <= size && size%granularity == 0 && c.heap.Allocated(address, objectBytes, chunkSlack) {
			add(start, size, true)
		}
	case "18ggml_cuda_pool_leg":
		// This pool lists only the blocks that are not lent out at the moment.
		const slots = 256
		if c.heap.Allocated(address, 16+slots*16, chunkSlack) {
			blocks := remote.Read(c.heap, address+16, slots*16)
			for offset := 0; offset < len(blocks); offset += 16 {
				add(blocks.Word(offset), blocks.Word(offset+8), false)
			}
		}
	}
}
