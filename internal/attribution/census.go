package attribution

import (
	"cmp"
	"slices"
	"sort"

	"github.com/llmtrace/llmtrace/internal/event"
)

// census merges a runtime's bookkeeping with what the calls have shown, by address, so that nothing
// is counted twice.
func (l *Ledger) census(p *process, c *event.Census) {
	switch c.Reader {
	case event.GGML:
		l.ggmlCensus(p, c)
	case event.Torch:
		l.torchCensus(p, c)
	}
}

func (l *Ledger) ggmlCensus(p *process, c *event.Census) {
	p.noteCensus(c)
	p.noteEmptyCensus(c)
	m := merge{l: l, p: p, reader: c.Reader, found: map[*block]bool{}}
	judge := judgeGGML(p, c)

	// Whatever holds storages must be in the ledger before they are.
	for _, storages := range []bool{false, true} {
		m.index()
		for i := range c.Regions {
			region := &c.Regions[i]
			if (region.Kind == event.Storage) == storages && plausible(region) && !l.inherited(p, region) {
				m.enter(region, judge(region))
			}
		}
	}
	if c.Problem == "" || len(c.Regions) > 0 {
		m.dropMissing()
	}
	if slices.ContainsFunc(p.blocks, func(b *block) bool { return m.found[b] && b.verdict.class == Weights }) {
		l.discountMappings(p)
	}
}

// discountMappings is for when a census has counted the weights where they are. A model file that
// stays mapped is then not more of them.
func (l *Ledger) discountMappings(p *process) {
	for _, b := range p.ranges {
		if b.isFile() {
			l.reclassify(p, b, unusedMapping)
		}
	}
}

func plausible(r *event.Region) bool {
	return r.Bytes > 0 && r.Bytes < 1<<50 && r.Address < 1<<62 && r.Memory >= event.DeviceMemory && r.Memory <= event.HostMemory
}

// inherited reports whether a region is in a forked child's bookkeeping only because it is in the
// parent's.
func (l *Ledger) inherited(p *process, r *event.Region) bool {
	parent := l.live[p.Parent]
	return p.Forked && parent != nil && parent != p && parent.regions[r.Address] == r.Bytes && p.byAddress[r.Address] == nil
}

// merge lays one census over a process's blocks.
type merge struct {
	l      *Ledger
	p      *process
	reader event.Reader
	// whole holds the blocks that are no tenants, by address. The key is true for host memory, since a
	// registered range is both in it and pinned.
	whole   map[bool][]*block
	tenants map[extent]*block
	found   map[*block]bool
}

type extent struct {
	address uint64
	bytes   int64
}

func (m *merge) index() {
	m.whole, m.tenants = map[bool][]*block{}, map[extent]*block{}
	for _, b := range m.p.blocks {
		onHost := b.place().space.memory == event.HostMemory
		switch {
		case b.parent != nil:
			m.tenants[extent{b.address, b.bytes}] = b
		case b.origin != hidden && (b.origin != physical || m.p.mapped[b.address].bytes > 0):
			m.whole[onHost] = append(m.whole[onHost], b)
		}
	}
	for _, blocks := range m.whole {
		slices.SortFunc(blocks, byAddress)
	}
}

// enter lays a region over the blocks at its addresses, and makes blocks for the rest of it.
func (m *merge) enter(r *event.Region, v *verdict) {
	blocks := m.whole[r.Memory == event.HostMemory]
	start, end := r.Address, r.Address+r.Bytes
	for _, b := range blocks[sort.Search(len(blocks), func(i int) bool { return blocks[i].end() > start }):] {
		if b.address >= end {
			break
		}
		exact := b.address == r.Address && b.end() == end
		if b.index < 0 || b.end() <= start {
			continue
		}
		if !exact && m.outdated(b, r) {
			m.l.free(m.p, b)
			continue
		}
		m.add(r, v, start, b.address)
		m.locate(b, r)
		container := r.Kind == event.Storage && b.origin != counted || b.isFile()
		if r.Address <= b.address && b.end() <= end && !container {
			m.label(b, r, v)
		} else {
			m.lodge(b, r, v, max(start, b.address), min(end, b.end()))
		}
		start = b.end()
	}
	m.add(r, v, start, end)
}

// outdated reports whether a block that no call accounts for has made way for another.
func (m *merge) outdated(b *block, r *event.Region) bool {
	old := b.censusRegion()
	return old != nil && old.Kind == r.Kind && !m.found[b] && (b.origin == counted || b.origin == hostBuffer)
}

func (m *merge) label(b *block, r *event.Region, v *verdict) {
	details := b.details()
	details.region, details.reader, m.found[b] = r, m.reader, true
	m.l.reclassify(m.p, b, v)
}

// locate learns from a region the device of a block whose call did not show it.
func (m *merge) locate(b *block, r *event.Region) {
	if r.Memory == event.DeviceMemory && r.Device >= 0 && b.place().space.index == unknownIndex {
		m.l.move(m.p, b.place(), m.l.devicePlace(m.p, r.Device).space)
	}
}

// lodge makes part of a block a tenant.
func (m *merge) lodge(parent *block, r *event.Region, v *verdict, start, end uint64) {
	if b := m.tenants[extent{start, int64(end - start)}]; b != nil && b.index >= 0 {
		// A storage's address is soon reused, so a new class is a new storage and no correction.
		if b.origin != counted || b.verdict.class == v.class {
			m.label(b, r, v)
			return
		}
	}
	if parent.isFile() {
		m.l.reclassify(m.p, parent, unusedMapping)
	} else if r.Kind == event.Storage {
		m.l.reclassify(m.p, parent, segmentRemainder)
	}
	b := &block{address: start, bytes: int64(end - start), origin: counted, verdict: v, parent: parent, evidence: &evidence{region: r, reader: m.reader}}
	if r.Kind == event.Buffer && r.Memory == event.HostMemory && m.p.hostBuffers[start] == nil {
		b.origin = hostBuffer
	}
	m.l.allocate(m.p, b, parent.account.source)
	m.found[b] = true
}

// add makes a block of a part of a region that no call accounts for.
func (m *merge) add(r *event.Region, v *verdict, start, end uint64) {
	// If every call was seen, then this memory has been freed and the runtime is about to notice.
	if start >= end || r.Memory != event.HostMemory && !m.p.mayHaveMissedCalls() {
		return
	}
	b := &block{address: start, bytes: int64(end - start), verdict: v, evidence: &evidence{region: r, reader: m.reader}}
	switch {
	case r.Kind == event.Storage:
		b.origin = counted
	case r.Memory == event.HostMemory:
		b.origin = hostBuffer
	case r.Virtual:
		b.origin = ranged
	default:
		b.origin, b.context = allocated, unseenContext
	}
	if b.origin == allocated && m.p.byAddress[start] != nil || b.origin == hostBuffer && m.p.hostBuffers[start] != nil {
		return
	}
	m.l.allocate(m.p, b, source{place: m.l.placeOf(m.p, &event.Call{Memory: r.Memory, Device: r.Device})})
	m.found[b] = true
}

// dropMissing ends what an earlier census found and this one did not, where no call can be relied
// on to end it.
func (m *merge) dropMissing() {
	missing := slices.DeleteFunc(slices.Clone(m.p.blocks), func(b *block) bool {
		region := b.censusRegion()
		// A pool does not list the blocks that it has lent out.
		return region == nil || b.reader != m.reader || m.found[b] || region.Kind == event.ScratchPool ||
			b.account.call != "" && b.origin != counted && b.origin != hostBuffer
	})
	slices.SortFunc(missing, func(a, b *block) int { return cmp.Compare(a.born, b.born) })
	for _, b := range missing {
		m.l.free(m.p, b)
	}
}
