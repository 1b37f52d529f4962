package ggml

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

const (
	maxDevices     = 64
	maxBufferBytes = 1 << 44
	// chunkSlack allows for malloc's rounding and for a fork's extra fields.
	chunkSlack = 48
)

// Header is the start of a ggml_backend_buffer: a table of functions, some of them null, and then
// these fields. The table's length differs between builds.
type Header struct {
	functions int
	// Type points to the ggml_backend_buffer_type.
	Type uint64
	// Context is the data itself for a buffer in host memory.
	Context uint64
	size    uint64
	usage   uint32
	// owns is set if the buffer has a function that frees its data.
	owns bool
}

// ParseHeader reports whether object has the shape of a buffer.
func ParseHeader(object remote.Bytes, isCode func(uint64) bool) (Header, bool) {
	const fewest, most, fewestSet = 8, 16, 4
	functions, set := 0, 0
	for ; functions <= most; functions++ {
		if word := object.Word(8 * functions); isCode(word) {
			set++
		} else if word != 0 {
			break
		}
	}
	at := 8 * functions
	h := Header{functions, object.Word(at), object.Word(at + 8), object.Word(at + 16), object.Uint32(at + 24), object.Word(0) != 0}
	return h, fewest <= functions && functions <= most && set >= fewestSet && len(object) >= at+28 &&
		h.Context != 0 && h.size > 0 && h.size < maxBufferBytes && h.usage <= 2
}

type buffer struct {
	// Region has no Memory if the buffer's backend is not one that can be read.
	event.Region
	handle    uint64
	functions int
}

func (b *buffer) extent() remote.Range {
	return remote.Range{Start: b.Address, End: b.Address + b.Bytes}
}

func (c *census) considerBuffer(address uint64, object remote.Bytes) {
	header, ok := ParseHeader(object, c.code.hold)
	if !ok || !c.heap.Allocated(address, uint64(8*header.functions+28), chunkSlack) {
		return
	}
	name, known := c.typeNames[header.Type]
	if !known {
		name = TypeName(c.heap, header.Type, c.code.hold)
		if len(c.typeNames) < maxObjects {
			c.typeNames[header.Type] = name
		}
	}
	if name == "" {
		return
	}
	b := &buffer{handle: address, functions: header.functions, Region: event.Region{
		Kind: event.Buffer, Type: name, Bytes: header.size, Device: event.UnknownDevice,
		Usage: []event.Usage{"", event.UsageWeights, event.UsageCompute}[header.usage],
	}}
	switch ordinal, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(name, "CUDA"), "ROCm")); {
	case err == nil && ordinal < maxDevices:
		ok = c.locateOnDevice(b, header, ordinal)
		if strings.HasPrefix(name, "ROCm") {
			b.Device += event.FirstHIP
		}
	case IsHostType(name) || isPinnedType(name):
		ok = c.locateOnHost(b, header)
	}
	if ok && c.hasRoom(len(c.buffers)) {
		c.buffers[address] = b
	}
}

func isPinnedType(name string) bool { return name == "CUDA_Host" || name == "ROCm_Host" }

// locateOnDevice reads a CUDA buffer's context: the device, the address and the type's name again.
func (c *census) locateOnDevice(b *buffer, header Header, ordinal int) bool {
	const contextBytes, alignment = 24, 128
	context := remote.Read(c.heap, header.Context, contextBytes)
	b.Memory, b.Device, b.Address = event.DeviceMemory, ordinal, context.Word(8)
	// Ollama sizes its graph with buffers that have no memory, at the address 128.
	return header.owns && int(context.Uint32(0)) == ordinal && b.Address > 1<<16 && b.Address%alignment == 0 &&
		c.heap.Allocated(header.Context, contextBytes, chunkSlack+32) &&
		remote.CString(c.heap, context.Word(16), maxNameBytes) == b.Type
}

func (c *census) locateOnHost(b *buffer, header Header) bool {
	const alignment, mmapSlack = 16, 4 << 20
	b.Memory, b.Address = event.HostMemory, header.Context
	mapping, _ := c.heap.Mappings.Find(b.Address)
	if b.Address%alignment != 0 || !c.heap.Mappings.Cover(b.Address, b.Bytes) {
		return false
	}
	switch {
	case isPinnedType(b.Type):
		b.Memory = event.PinnedMemory
		if !header.owns {
			return false
		}
	case header.owns:
		if !c.heap.Allocated(b.Address, b.Bytes, mmapSlack) {
			return false
		}
	default:
		// Only a buffer over someone else's memory has nothing to free. In any other, a null first
		// word is what an old glibc leaves on freeing it.
		if b.Type != "CPU_Mapped" && !mapping.IsFile() {
			return false
		}
		b.Mapped = mapping.IsFile()
	}
	c.heap.Skip(b.extent())
	return true
}

// dropImpostors removes buffers whose layout is not the usual one in this process, and all but one
// of any that claim the same memory.
func (c *census) dropImpostors() {
	votes, usual := map[int]int{}, 0
	all := slices.SortedFunc(maps.Values(c.buffers), func(a, b *buffer) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.handle, b.handle))
	})
	for _, b := range all {
		if votes[b.functions]++; votes[b.functions] > votes[usual] {
			usual = b.functions
		}
	}
	var end uint64
	for _, b := range all {
		// Two buffers can share a mapped file, whose tensors they interleave.
		if b.functions != usual || b.Memory != 0 && b.Address < end && !b.Mapped {
			delete(c.buffers, b.handle)
		} else if b.Memory != 0 {
			end = b.extent().End
		}
	}
}
