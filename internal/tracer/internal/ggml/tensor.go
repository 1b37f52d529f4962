package ggml

import (
	"slices"
	"strings"

	parser "github.com/gpustack/gguf-parser-go"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// The start of a ggml_tensor has not changed. Where its data pointer is, is found from the data.
const (
	tensorBuffer     = 8
	tensorShape      = 16
	tensorStrides    = 48
	firstDataOffset  = 160
	viewSourceToData = 16
	dataToName       = 8
	tensorSources    = 10
	maxTypes         = 256

	objectHeaderBytes = 32
	// maxMetadataBytes bounds the descriptions read in one census: 180,000 tensors.
	maxMetadataBytes = 64 << 20
)

// context is the arena in which a ggml_context keeps its list of tensors.
type context struct {
	start uint64
	used  int
}

// considerContext recognises a ggml_context: the size and address of its arena, two flags, a count,
// and the first and last object. Going by contexts, and not by the look of a tensor, leaves out the
// tensors of a model that was freed.
func (c *census) considerContext(address uint64, object remote.Bytes) {
	const contextBytes = 40
	size, start, count, last := object.Word(0), object.Word(8), object.Uint32(20), object.Word(32)
	if len(object) < contextBytes {
		return
	}
	// A context that allocates its tensors' data itself has no buffers.
	owned, describesOnly := object[16], object[17]
	if owned > 1 || describesOnly != 1 || count == 0 || size >= 1<<32 || last < start || last-start >= size ||
		!c.heap.Allocated(address, contextBytes, chunkSlack) || owned == 1 && !c.heap.Allocated(start, size, 4<<20) {
		return
	}
	header := remote.Read(c.heap, last, objectHeaderBytes)
	offset, length := header.Word(0), header.Word(8)
	if offset == last-start+objectHeaderBytes && length <= size && offset+length <= size && c.hasRoom(len(c.contexts)) {
		c.contexts = append(c.contexts, context{start, int(offset + length)})
	}
}

type tensor struct {
	address uint64
	fields  remote.Bytes
	buffer  *buffer
	// index is its place in the buffer's Tensors.
	index int
}

// candidates walks every context for the tensors that point to a buffer of weights or state.
func (c *census) candidates() []tensor {
	var found []tensor
	budget := maxMetadataBytes
	for _, context := range c.contexts {
		if context.used > budget {
			c.cutShort = true
			continue
		}
		budget -= context.used
		arena := remote.Read(c.heap, context.start, context.used)
		for at := 0; arena.Word(at) == uint64(at+objectHeaderBytes); {
			start, size, kind := at+objectHeaderBytes, arena.Word(at+8), arena.Uint32(at+24)
			if start > len(arena) || size > uint64(len(arena)-start) {
				break
			}
			fields := arena[start:][:min(size, remote.ObjectBytes)]
			if b := c.buffers[fields.Word(tensorBuffer)]; kind == 0 && b != nil && b.Memory != 0 && b.Usage != event.UsageCompute {
				found = append(found, tensor{address: context.start + uint64(start), fields: slices.Clone(fields), buffer: b})
			}
			at = start + int(size)
		}
	}
	return found
}

// readTensors fills in each buffer's Tensors, and returns them all.
func (c *census) readTensors() []tensor {
	candidates := c.candidates()
	best := 0
	for offset := firstDataOffset; offset < remote.ObjectBytes; offset += 8 {
		votes := 0
		for _, t := range candidates {
			if t.buffer.extent().Holds(t.fields.Word(offset)) {
				votes++
			}
		}
		if votes > best && votes > len(candidates)/2 {
			best, c.dataOffset = votes, offset
		}
	}

	if best == 0 {
		return nil
	}
	tensors := c.accept(candidates)
	return append(tensors, c.accept(c.orphans())...)
}

// accept adds to their buffers the candidates that hold data of their own there.
func (c *census) accept(candidates []tensor) []tensor {
	var tensors []tensor
	seen := map[uint64]bool{}
	for _, t := range candidates {
		data := t.fields.Word(c.dataOffset)
		described, valid := describe(t.fields, c.dataOffset)
		isView := t.fields.Word(c.dataOffset-viewSourceToData) != 0
		if !valid || isView || seen[data] || !t.buffer.extent().Holds(data) || described.Bytes > t.buffer.extent().End-data {
			continue
		}
		seen[data] = true
		t.index = len(t.buffer.Tensors)
		t.buffer.Tensors = append(t.buffer.Tensors, described)
		tensors = append(tensors, t)
	}
	return tensors
}

// orphans finds the tensors of buffers that no context describes. whisper.cpp frees the context of
// its caches and keeps its arena. Only tensors that fill a buffer are believed, since a stale one
// can point to a buffer that has been given the same addresses.
func (c *census) orphans() []tensor {
	bare := map[uint64]*buffer{}
	for handle, b := range c.buffers {
		if b.Memory != 0 && b.Usage == "" && len(b.Tensors) == 0 {
			bare[handle] = b
		}
	}
	// llama.cpp has one bare buffer, for its output, and is spared the search.
	if len(bare) < 2 {
		return nil
	}
	var found []tensor
	filled := map[*buffer]uint64{}
	c.heap.Scan(func(address uint64, window remote.Bytes, count int) {
		for offset := 0; offset < count && len(found) < maxObjects; offset += 16 {
			fields := window[offset:]
			if fields.Uint32(0) >= maxTypes || fields.Word(tensorShape) == 0 {
				continue
			}
			b := bare[fields.Word(tensorBuffer)]
			if b == nil || !b.extent().Holds(fields.Word(c.dataOffset)) || fields.Word(c.dataOffset-viewSourceToData) != 0 {
				continue
			}
			described, _ := describe(fields, c.dataOffset)
			filled[b] += described.Bytes
			found = append(found, tensor{address: address + uint64(offset), fields: slices.Clone(fields[:min(len(fields), remote.ObjectBytes)]), buffer: b})
		}
	})
	return slices.DeleteFunc(found, func(t tensor) bool { return filled[t.buffer] < t.buffer.Bytes-t.buffer.Bytes/64 })
}

func describe(fields remote.Bytes, dataOffset int) (event.Tensor, bool) {
	shape := make([]int64, 4)
	for i := range shape {
		if shape[i] = int64(fields.Word(tensorShape + 8*i)); shape[i] <= 0 || shape[i] > 1<<40 {
			return event.Tensor{}, false
		}
	}
	// A tensor that is no view is contiguous, so each stride follows from the one before.
	stride := func(i int) uint64 { return fields.Word(tensorStrides + 8*i) }
	valid := stride(1) > 0 && stride(2) == stride(1)*uint64(shape[1]) && stride(3) == stride(2)*uint64(shape[2])
	bytes := stride(3) * uint64(shape[3])
	for len(shape) > 1 && shape[len(shape)-1] == 1 {
		shape = shape[:len(shape)-1]
	}
	return event.Tensor{Name: fields.CString(dataOffset + dataToName), Type: elementType(fields.Uint32(0)), Shape: shape, Bytes: bytes}, valid
}

// elementType spells a type as ggml does: f16, q8_0, q4_K.
func elementType(number uint32) string {
	return strings.Replace(strings.ToLower(parser.GGMLType(number).String()), "_k", "_K", 1)
}

// findWrites marks the nameless tensors that a compute graph stores into. Ollama's own engine
// names no cache tensor, and frees each graph after use, so its nodes are sought in all of the heap.
// A node stores into a tensor if it is a view of it and has a second source; a plain view has one.
func (c *census) findWrites(tensors []tensor) {
	nameless := map[uint64]tensor{}
	for _, t := range tensors {
		if name := t.buffer.Tensors[t.index].Name; t.buffer.Usage == "" && (name == "" || strings.HasPrefix(name, "leaf_")) {
			nameless[t.address] = t
		}
	}
	if len(nameless) == 0 {
		return
	}
	viewSource := c.dataOffset - viewSourceToData
	sources := viewSource - 8*tensorSources
	c.heap.Scan(func(_ uint64, window remote.Bytes, count int) {
		for offset := 0; offset < count; offset += 16 {
			node := window[offset:]
			if node.Word(viewSource) == 0 || node.Word(sources) == 0 || node.Word(sources+8) == 0 {
				continue
			}
			if t, found := nameless[node.Word(viewSource)]; found && t.buffer.extent().Holds(node.Word(c.dataOffset)) {
				t.buffer.Tensors[t.index].Written = true
			}
		}
	})
}
