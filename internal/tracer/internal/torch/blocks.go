package torch

import (
	"io"
	"math"
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

const (
	blockBytes = 176
	// The caching allocator's units.
	blockUnit, segmentUnit = 512, 2 << 20
)

// blockLayout is the offset of the size in one of the caching allocator's Blocks. After it come the
// size requested, the pool, the address, two flags, the neighbours and a count of pending events.
type blockLayout int

type block struct {
	device               int
	address, bytes       uint64
	requested, pool      uint64
	lent, mapped, queued bool
	previous, next       uint64
}

// mayBeBlock looks for the load factor of the set of streams, which comes before the size.
func mayBeBlock(object remote.Bytes) bool {
	half := math.Float32bits(0.5)
	return object.Uint32(36) == half || object.Uint32(44) == half || object.Uint32(52) == half
}

func guessBlockLayout(object remote.Bytes, memory io.ReaderAt) (blockLayout, bool) {
	for layout := blockLayout(48); layout <= 96; layout += 8 {
		if b, fits := layout.parse(object); fits && isSet(remote.Read(memory, b.pool, setBytes), b.pool) {
			return layout, true
		}
	}
	return 0, false
}

func (l blockLayout) parse(object remote.Bytes) (block, bool) {
	at := int(l)
	flags := uint16(object.Word(at + 32))
	b := block{
		device: int(uint8(object.Word(0))), bytes: object.Word(at), requested: object.Word(at + 8), pool: object.Word(at + 16),
		address: object.Word(at + 24), lent: flags&1 != 0, mapped: flags>>8 != 0,
		previous: object.Word(at + 40), next: object.Word(at + 48), queued: object.Uint32(at+56) > 0,
	}
	return b, l != 0 && flags&^0x0101 == 0 && b.device < maxDevices && b.pool != 0 && b.pool%8 == 0 &&
		b.bytes > 0 && b.bytes < maxBytes && b.bytes%blockUnit == 0 && b.address != 0 && b.address < 1<<57 && b.address%(blockUnit/2) == 0 &&
		(!b.lent || b.mapped && b.requested <= b.bytes)
}

func (l blockLayout) read(memory io.ReaderAt, address uint64) (block, bool) {
	return l.parse(remote.Read(memory, address, blockBytes))
}

// chain returns the blocks that one allocation of the driver's is cut into, given any of them.
func (l blockLayout) chain(memory io.ReaderAt, member uint64) (blocks []block, at []uint64, consistent bool) {
	b, valid := l.read(memory, member)
	for steps := 0; valid && b.previous != 0; steps++ {
		above := b.address
		member = b.previous
		b, valid = l.read(memory, member)
		valid = valid && b.address < above && steps < maxObjects
	}
	for valid && len(blocks) < maxObjects {
		blocks, at = append(blocks, b), append(at, member)
		if b.next == 0 {
			return blocks, at, (b.address+b.bytes-blocks[0].address)%segmentUnit == 0
		}
		before := b
		b, valid = l.read(memory, before.next)
		valid = valid && b.previous == member && b.address == before.address+before.bytes && b.pool == before.pool
		member = before.next
	}
	return nil, at, false
}

// liveBlocks leaves out what the scan found in freed memory. A block is never deleted while it is
// lent or queued, and any other is in its pool's set.
func (f *finds) liveBlocks(memory io.ReaderAt) (live []uint64, pools map[uint64]event.Usage) {
	pools = map[uint64]event.Usage{}
	for _, address := range f.blocks {
		b, valid := f.blockLayout.read(memory, address)
		if !valid {
			continue
		}
		if b.lent || b.queued {
			live = append(live, address)
		}
		if _, known := pools[b.pool]; !known && len(live) < 2*maxObjects {
			pools[b.pool] = poolUsage(memory, b.pool)
			live = append(live, setMembers(memory, b.pool)...)
		}
	}
	return live, pools
}

// readSegments returns the allocator's segments, sorted, and the blocks that it has lent out.
func (f *finds) readSegments(heap *remote.Heap) (segments []event.Region, lent []block, torn bool) {
	const attempts = 8
	var memory io.ReaderAt = remote.NewCache(heap)
	live, pools := f.liveBlocks(memory)
	seen, starts, failures := map[uint64]bool{}, map[uint64]bool{}, 0
	for _, member := range live {
		if seen[member] || failures > attempts {
			continue
		}
		blocks, at, consistent := f.blockLayout.chain(memory, member)
		for attempt := 1; !consistent && attempt < attempts; attempt++ {
			memory = remote.NewCache(heap)
			blocks, at, consistent = f.blockLayout.chain(memory, member)
		}
		for _, address := range at {
			seen[address] = true
		}
		if b, valid := f.blockLayout.read(memory, member); !consistent && valid && b.lent {
			failures++
		}
		if !consistent || starts[blocks[0].address] {
			continue
		}
		starts[blocks[0].address] = true
		segments = append(segments, segmentsOf(blocks, pools[blocks[0].pool])...)
		lent = append(lent, slices.DeleteFunc(blocks, func(b block) bool { return !b.lent })...)
	}
	return trimmed(segments), lent, failures > 0
}

// segmentsOf gives one segment, or for an expandable one each stretch that has memory behind it.
func segmentsOf(blocks []block, pool event.Usage) (segments []event.Region) {
	virtual := pool == event.UsageCustomPool || slices.ContainsFunc(blocks, func(b block) bool { return !b.mapped })
	for i, b := range blocks {
		if !b.mapped {
			continue
		}
		if i == 0 || !blocks[i-1].mapped {
			segments = append(segments, event.Region{Kind: event.Segment, Memory: event.DeviceMemory, Device: b.device, Address: b.address, Usage: pool, Virtual: virtual})
		}
		segment := &segments[len(segments)-1]
		segment.Bytes += b.bytes
		if !b.lent && !b.queued {
			segment.LargestFree = max(segment.LargestFree, b.bytes)
		}
	}
	return segments
}

// isWorkspaceEntry recognises a node of the map from a cuBLAS handle and a stream to their workspace.
// After the node's links and that key comes a pointer like a storage's.
func isWorkspaceEntry(object remote.Bytes, heap *remote.Heap) bool {
	return mayBeWorkspaceEntry(object) && object.Word(48)%blockUnit == 0 && object.Uint32(0) <= 1 && object.Word(32)|object.Word(40) != 0 &&
		uint8(object.Word(72)) == onCUDA && heap.Mappings.IsCode(object.Word(56))
}

func mayBeWorkspaceEntry(object remote.Bytes) bool {
	data := object.Word(48)
	return data == object.Word(64) && data != 0
}

// blocksWithoutStorage describes what the allocator has lent to something other than a tensor.
func (f *finds) blocksWithoutStorage(heap *remote.Heap, lent []block, storages []event.Region) (regions []event.Region) {
	workspaces := map[uint64]bool{}
	for _, address := range f.workspaces {
		if entry := remote.Read(heap, address, 80); isWorkspaceEntry(entry, heap) {
			workspaces[entry.Word(48)] = true
		}
	}
	for _, b := range lent {
		if i := firstEndingAfter(storages, b.address); b.requested == 0 || i < len(storages) && storages[i].Address < b.address+b.bytes {
			continue
		}
		region := event.Region{Kind: event.Storage, Memory: event.DeviceMemory, Device: b.device, Address: b.address, Bytes: b.requested, Usage: event.UsageNoTensor}
		if workspaces[b.address] {
			region.Usage = event.UsageCuBLAS
		}
		regions = append(regions, region)
	}
	return trimmed(regions)
}
