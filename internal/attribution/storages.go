package attribution

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// torchState is what a process's PyTorch holds.
type torchState struct {
	// census is the last one, whole.
	census   *event.Census
	censused uint64
	// storages is keyed by address.
	storages map[uint64]*storage
	// touched holds when each address was last taken or returned, since the last census began.
	touched map[uint64]time.Duration
	// unmapped holds the addresses that were seen to lose their memory and not to regain it.
	unmapped map[uint64]bool
	// asleep is how much the last census listed that has been released.
	asleep int64
	// containers caches the blocks that can hold a storage, by address. A call on any drops it.
	containers []*block
}

// storage is one tensor's memory. It is in several pieces if it spans blocks, as in an expandable segment.
type storage struct {
	pieces []*block
	bytes  uint64
	// traced is set if a call began it, so that a call will end it.
	traced bool
}

func (s *storage) whole() bool {
	return !slices.ContainsFunc(s.pieces, func(b *block) bool { return b.index < 0 })
}

func newTorchState() torchState {
	return torchState{storages: map[uint64]*storage{}, touched: map[uint64]time.Duration{}, unmapped: map[uint64]bool{}}
}

// tensorCall enters a call on one tensor.
func (l *Ledger) tensorCall(p *process, c *event.Call) {
	// Censuses empty it, and there may be none.
	const maxTouched = 1 << 20
	if len(p.torch.touched) < maxTouched {
		p.torch.touched[c.Address] = l.now
	}
	l.endStorage(p, c.Address)
	if c.Op == event.ReturnTensor || c.Bytes == 0 {
		return
	}
	from := l.sourceOf(p, c)
	s := l.beginStorage(p, &event.Region{Memory: c.Memory, Device: c.Device, Address: c.Address, Bytes: c.Bytes}, from.stack.tensorVerdict(), &from)
	s.traced = true
}

// noteBlockCall keeps storages in step with a call on the memory under them.
func (l *Ledger) noteBlockCall(p *process, c *event.Call) {
	p.torch.containers = nil
	switch c.Op {
	case event.Allocate, event.Free:
		// Under cudaMallocAsync a tensor is an allocation.
		if c.Memory == event.DeviceMemory {
			l.endStorage(p, c.Address)
		}
	case event.UnmapPhysical:
		if p.torch.census != nil {
			p.torch.unmapped[c.Address] = true
		}
	case event.MapPhysical:
		delete(p.torch.unmapped, c.Address)
	}
}

func (l *Ledger) endStorage(p *process, address uint64) {
	if s := p.torch.storages[address]; s != nil {
		delete(p.torch.storages, address)
		for _, b := range s.pieces {
			l.free(p, b)
		}
	}
}

func (p *process) containersFrom(address uint64) []*block {
	if p.torch.containers == nil {
		p.torch.containers = []*block{}
		for _, b := range p.blocks {
			placed := b.origin == allocated || b.origin == ranged || b.origin == physical && p.mapped[b.address].bytes > 0
			if placed && (b.isFile() || b.place().space.memory != event.HostMemory) {
				p.torch.containers = append(p.torch.containers, b)
			}
		}
		slices.SortFunc(p.torch.containers, byAddress)
	}
	all := p.torch.containers
	return all[sort.Search(len(all), func(i int) bool { return all[i].end() > address }):]
}

// beginStorage lodges a storage in the blocks at its addresses. from is nil unless a call took it.
func (l *Ledger) beginStorage(p *process, r *event.Region, v *verdict, from *source) *storage {
	s := &storage{bytes: r.Bytes}
	p.torch.storages[r.Address] = s
	start, end := r.Address, r.Address+r.Bytes
	for _, parent := range p.containersFrom(start) {
		if parent.address >= end {
			break
		}
		if parent.index < 0 {
			continue
		}
		(&merge{l: l, p: p}).locate(parent, r)
		if parent.isFile() {
			l.reclassify(p, parent, unusedMapping)
		} else {
			l.reclassify(p, parent, segmentRemainder)
		}
		first := max(start, parent.address)
		b := &block{address: first, bytes: int64(min(end, parent.end()) - first), origin: counted, verdict: v, parent: parent}
		site := parent.account.source
		if from != nil {
			site.stack, site.call = from.stack, from.call
		}
		l.allocate(p, b, site)
		if from == nil && parent.born > p.torch.censused {
			l.backdate(b, parent)
		}
		s.pieces = append(s.pieces, b)
	}
	// If every call was seen, then device memory in no block has been freed.
	if len(s.pieces) == 0 && (r.Memory == event.HostMemory || p.mayHaveMissedCalls()) {
		b := &block{address: start, bytes: int64(r.Bytes), origin: counted, verdict: v}
		l.allocate(p, b, *cmp.Or(from, &source{place: l.placeOf(p, &event.Call{Memory: r.Memory, Device: r.Device})}))
		s.pieces = []*block{b}
	}
	return s
}

// backdate has a tenant begin with its segment, which was taken for it since the last census.
// Otherwise a moment in between, as the peak usually is, would show the whole segment as slack.
func (l *Ledger) backdate(b, parent *block) {
	l.book(b, -1)
	b.account.counts.edit(l).allocations--
	b.born, b.bornAt = parent.born, parent.bornAt
	b.account.counts.amend(l, b.born, func(c *counts) { c.allocations++ })
	b.place().space.amend(b.bornAt, parent.verdict.class, -b.bytes)
	b.place().space.amend(b.bornAt, b.verdict.class, b.bytes)
}

// torchCensus ends the storages that are gone before it begins the new ones, which may be in their place.
func (l *Ledger) torchCensus(p *process, c *event.Census) {
	c = c.Whole(p.torch.census)
	p.noteCensus(c)
	p.torch.census = c
	segments, storages := l.presentRegions(p, c)

	traced := p.tracedStorages()
	kept := map[uint64]bool{}
	storages = slices.DeleteFunc(storages, func(r *event.Region) bool {
		s := p.torch.storages[r.Address]
		if when, touched := p.torch.touched[r.Address]; touched && when >= c.Began {
			return true
		}
		// An address is soon reused, so another class or size is another storage and no correction.
		kept[r.Address] = s != nil && s.whole() && len(s.pieces) > 0 &&
			(s.traced || s.bytes == r.Bytes && sameUse(s.pieces[0].verdict, judgeStorage(r)))
		return !kept[r.Address] && overlaps(traced, r)
	})
	for _, address := range slices.Sorted(maps.Keys(p.torch.storages)) {
		if s := p.torch.storages[address]; !kept[address] && (!s.traced || !s.whole()) {
			l.endStorage(p, address)
		}
	}
	l.enterSegments(p, segments)
	for _, r := range storages {
		l.enterStorage(p, r, kept[r.Address])
	}
	if slices.ContainsFunc(storages, func(r *event.Region) bool { return r.Usage == event.UsageParameter || r.Usage == "" }) {
		l.discountMappings(p)
	}
	maps.DeleteFunc(p.torch.touched, func(_ uint64, when time.Duration) bool { return when < c.Began })
	p.torch.censused = l.change
}

// sameUse allows that a tensor is made first and given to a module afterwards.
func sameUse(old, now *verdict) bool {
	return old.class == now.class || now.class == Weights && (old.class == Activations || old.class == Other)
}

// presentRegions leaves out what is in the bookkeeping but not in this process's memory: a parent's,
// and what vLLM has put to sleep.
func (l *Ledger) presentRegions(p *process, c *event.Census) (segments, storages []*event.Region) {
	inherited := map[event.RegionKey]uint64{}
	if parent := l.live[p.Parent]; p.Forked && parent != nil && parent != p && parent.torch.census != nil {
		for i := range parent.torch.census.Regions {
			inherited[parent.torch.census.Regions[i].Key()] = parent.torch.census.Regions[i].Bytes
		}
	}
	var released []extent
	for i := range c.Regions {
		r := &c.Regions[i]
		switch {
		case !plausible(r) || inherited[r.Key()] == r.Bytes && p.byAddress[r.Address] == nil:
		case r.Kind == event.Storage:
			storages = append(storages, r)
		case r.Usage == event.UsageCustomPool && (p.torch.unmapped[r.Address] || r.Asleep && p.mapped[r.Address].bytes == 0):
			released = append(released, extent{r.Address, int64(r.Bytes)})
		default:
			segments = append(segments, r)
		}
	}
	slices.SortFunc(released, func(a, b extent) int { return cmp.Compare(a.address, b.address) })
	p.torch.asleep = 0
	for _, e := range released {
		p.torch.asleep += e.bytes
	}
	return segments, slices.DeleteFunc(storages, func(r *event.Region) bool { return overlaps(released, r) })
}

func (p *process) tracedStorages() (sorted []extent) {
	for address, s := range p.torch.storages {
		if s.traced && s.whole() {
			sorted = append(sorted, extent{address, int64(s.bytes)})
		}
	}
	slices.SortFunc(sorted, func(a, b extent) int { return cmp.Compare(a.address, b.address) })
	return sorted
}

func overlaps(sorted []extent, r *event.Region) bool {
	i := sort.Search(len(sorted), func(i int) bool { return sorted[i].address+uint64(sorted[i].bytes) > r.Address })
	return i < len(sorted) && sorted[i].address < r.Address+r.Bytes
}

func (l *Ledger) enterSegments(p *process, segments []*event.Region) {
	m := merge{l: l, p: p, reader: event.Torch, found: map[*block]bool{}}
	for _, s := range p.torch.storages {
		for _, b := range s.pieces {
			m.found[b] = true
		}
	}
	m.index()
	for _, r := range segments {
		m.enter(r, judgeSegment(r))
	}
	m.dropMissing()
	p.torch.containers = nil
}

func (l *Ledger) enterStorage(p *process, r *event.Region, known bool) {
	v, s := judgeStorage(r), p.torch.storages[r.Address]
	if !known {
		l.endStorage(p, r.Address)
		s = l.beginStorage(p, r, v, nil)
	}
	for _, b := range s.pieces {
		l.reclassify(p, b, v)
		b.details().region, b.reader = r, event.Torch
	}
	if s.traced && r.Bytes < s.bytes && r.Memory == event.DeviceMemory {
		l.trim(p, s, r)
	}
}

// trim takes the allocator's rounding off a traced tensor, once a census has shown its true size.
func (l *Ledger) trim(p *process, s *storage, r *event.Region) {
	last := len(s.pieces) - 1
	old, end := s.pieces[last], r.Address+r.Bytes
	if old.index < 0 || end <= old.address || end >= old.end() {
		return
	}
	l.retire(p, old)
	b := *old
	b.bytes = int64(end - b.address)
	l.admit(p, &b)
	s.pieces[last], s.bytes = &b, r.Bytes
}
