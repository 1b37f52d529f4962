// Package ggml reads ggml's own bookkeeping from the memory of a running process: its backend
// buffers, the tensors in them, and its scratch pools.
//
// No build's layout is assumed. Each structure is recognised by its shape, and kept only if what it
// points to agrees with it.
package ggml

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// Marker is a constant in every file that holds ggml's core.
const Marker = "GGML_ASSERT("

// BufferMarker is only in a file that has the code of ggml's buffers.
const BufferMarker = "ggml-backend.cpp"

// maxObjects bounds each kind of structure. A server with a thousand layers has a few thousand.
const maxObjects = 1 << 16

type census struct {
	heap *remote.Heap
	// code and statics are where a function, and where a vtable, can be.
	code, statics ranges
	typeNames     map[uint64]string
	classNames    map[uint64]string

	buffers  map[uint64]*buffer
	contexts []context
	pools    []event.Region
	// dataOffset is where a tensor has its data pointer.
	dataOffset int
	// cutShort is set once a limit has left something out.
	cutShort bool
}

// hasRoom reports whether one more structure of a kind may be kept.
func (c *census) hasRoom(kept int) bool {
	c.cutShort = c.cutShort || kept >= maxObjects
	return kept < maxObjects
}

// Census finds what ggml holds in a process. It does not set Began.
func Census(heap *remote.Heap) *event.Census {
	c := &census{heap: heap, typeNames: map[uint64]string{}, classNames: map[uint64]string{}, buffers: map[uint64]*buffer{}}
	for _, mapping := range heap.Mappings {
		if mapping.IsFile() && mapping.Executable {
			c.code = append(c.code, remote.Range{Start: mapping.Start, End: mapping.End})
		} else if mapping.IsFile() && mapping.Readable && !mapping.Shared {
			c.statics = append(c.statics, remote.Range{Start: mapping.Start, End: mapping.End})
		}
	}
	heap.Scan(c.consider)
	c.dropImpostors()
	tensors := c.readTensors()
	c.findWrites(tensors)

	result := &event.Census{Reader: event.GGML, Regions: c.pools}
	unread := map[string]uint64{}
	for _, b := range c.buffers {
		if b.Memory == 0 {
			unread[b.Type] += b.Bytes
			continue
		}
		if b.Memory == event.HostMemory && b.Usage == event.UsageWeights {
			resident := heap.ResidentBytes(b.extent())
			b.Resident = &resident
		}
		result.Regions = append(result.Regions, b.Region)
	}
	slices.SortFunc(result.Regions, func(a, b event.Region) int { return cmp.Compare(a.Address, b.Address) })
	result.Problem = c.problem(unread, len(tensors))
	return result
}

// consider tells by an object's first words which structure it could be. Most are none.
func (c *census) consider(address uint64, window remote.Bytes, count int) {
	for offset := 0; offset < count; offset += 16 {
		object, at := window[offset:], address+uint64(offset)
		switch first, second := object.Word(0), object.Word(8); {
		// A buffer's second function, get_base, is never null where there is memory.
		case c.code.hold(second):
			c.considerBuffer(at, object)
		// A context's first object is at the start of its arena.
		case second != 0 && second == object.Word(24):
			c.considerContext(at, object)
		// A pool is a vtable and then a device number.
		case uint32(second) < maxDevices && c.statics.hold(first):
			c.considerPool(at, object)
		}
	}
}

func (c *census) problem(unread map[string]uint64, tensors int) string {
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(unread)) {
		problems = append(problems, fmt.Sprintf("%d bytes are in ggml buffers of type %s, whose place cannot be read", unread[name], name))
	}
	if c.cutShort {
		problems = append(problems, fmt.Sprintf("ggml holds over %d structures of one kind or %d MiB of tensor descriptions, and the rest were not read", maxObjects, maxMetadataBytes>>20))
	}
	if c.heap.Swapped > 0 {
		problems = append(problems, fmt.Sprintf("%d bytes of the heap are in swap and were not read", c.heap.Swapped))
	}
	if len(c.buffers) == 0 && len(c.contexts) > 0 {
		problems = append(problems, "ggml holds tensors, but no layout of its buffers fits the data")
	}
	if tensors == 0 && slices.ContainsFunc(slices.Collect(maps.Values(c.buffers)), func(b *buffer) bool { return b.Usage == event.UsageWeights }) {
		problems = append(problems, "ggml holds buffers, but no layout of its tensors fits the data")
	}
	if c.heap.Allocator != "" && len(c.buffers) > 0 {
		problems = append(problems, "under "+c.heap.Allocator+" a freed ggml buffer can look live")
	}
	return strings.Join(problems, "; ")
}

// ranges is sorted.
type ranges []remote.Range

func (all ranges) hold(address uint64) bool {
	if len(all) == 0 || address < all[0].Start || address >= all[len(all)-1].End {
		return false
	}
	i := sort.Search(len(all), func(i int) bool { return all[i].End > address })
	return all[i].Start <= address
}
