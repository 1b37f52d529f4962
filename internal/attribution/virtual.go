package attribution

import (
	"maps"
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
)

// mapping is one cuMemMap of a physical block.
type mapping struct {
	handle, bytes uint64
}

// virtualCall follows the virtual memory calls. Memory from cuMemCreate lives until its handle is
// released and its last mapping is gone, in either order.
func (l *Ledger) virtualCall(p *process, c *event.Call, u *undo) {
	b := p.byHandle[c.Handle]
	switch {
	case c.Op == event.CreatePhysical:
		if b != nil {
			l.free(p, b)
		}
		from := l.sourceOf(p, c)
		b = &block{bytes: int64(c.Bytes), origin: physical, references: 1, verdict: from.stack.verdictFor(c)}
		p.byHandle[c.Handle] = b
		l.allocate(p, b, from)
	case c.Op == event.UnmapPhysical:
		l.unmapPhysical(p, c.Address, c.Address+c.Bytes, u)
	case b == nil:
		// The handle is from before the attach, or is another process's memory.
	case c.Op == event.MapPhysical:
		b.references, b.address = b.references+1, c.Address
		p.mapped[c.Address] = mapping{c.Handle, c.Bytes}
	case c.Op == event.RetainPhysical:
		b.references++
	case c.Op == event.ReleasePhysical:
		l.dereference(p, c.Handle, u)
	}
}

func (l *Ledger) dereference(p *process, handle uint64, u *undo) {
	b := p.byHandle[handle]
	if b == nil {
		return
	}
	if b.references--; b.references == 0 {
		delete(p.byHandle, handle)
		l.free(p, b)
	}
	u.steps = append(u.steps, func() {
		if p.byHandle[handle] == nil && b.index < 0 {
			p.byHandle[handle] = l.revive(p, b)
		}
		if current := p.byHandle[handle]; current != nil {
			current.references++
		}
	})
}

func (l *Ledger) unmapPhysical(p *process, start, end uint64, u *undo) {
	unmap := func(address uint64) {
		m := p.mapped[address]
		delete(p.mapped, address)
		if b := p.byHandle[m.handle]; b != nil && b.evidence != nil {
			for tenant := range b.tenants {
				l.free(p, tenant)
			}
		}
		l.dereference(p, m.handle, u)
		u.steps = append(u.steps, func() { p.mapped[address] = m })
	}
	next := start
	for next < end && p.mapped[next].bytes > 0 {
		address := next
		next += p.mapped[address].bytes
		unmap(address)
	}
	if next >= end {
		return
	}
	// Part of the range was mapped before the attach.
	for _, address := range slices.Sorted(maps.Keys(p.mapped)) {
		if start <= address && address < end {
			unmap(address)
		}
	}
	l.unmapRanges(p, event.DeviceMemory, start, end)
}

// unmapRanges cuts a range out of the ranged blocks of one kind of memory.
func (l *Ledger) unmapRanges(p *process, memory event.Memory, start, end uint64) {
	for _, b := range slices.Clone(p.ranges) {
		if b.place().space.memory != memory || b.end() <= start || end <= b.address {
			continue
		}
		if start <= b.address && b.end() <= end {
			l.free(p, b)
			continue
		}
		tenants := slices.SortedFunc(maps.Keys(b.details().tenants), byAddress)
		for _, tenant := range tenants {
			l.retire(p, tenant)
		}
		l.retire(p, b)
		var pieces []*block
		for _, extent := range [][2]uint64{{b.address, start}, {end, b.end()}} {
			if extent[0] < extent[1] {
				piece := *b
				piece.address, piece.bytes, piece.evidence = extent[0], int64(extent[1]-extent[0]), &evidence{region: b.region, reader: b.reader, file: b.file}
				l.admit(p, &piece)
				piece.bornAt, pieces = b.bornAt, append(pieces, &piece)
			}
		}
		// One allocation has become two, and each will be freed.
		b.account.counts.edit(l).allocations += int64(len(pieces) - 1)
		for _, old := range tenants {
			i := slices.IndexFunc(pieces, func(piece *block) bool { return piece.address <= old.address && old.end() <= piece.end() })
			if i < 0 {
				old.account.counts.edit(l).frees++
				continue
			}
			// The two share their evidence.
			tenant := *old
			tenant.parent, tenant.evidence = pieces[i], old.details()
			l.admit(p, &tenant)
			tenant.bornAt = old.bornAt
		}
	}
}
