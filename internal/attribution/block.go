package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// origin is how a block came to be known, which decides how it ends.
type origin uint8

const (
	// allocated blocks end with a free of their address.
	allocated origin = iota
	// physical blocks come from cuMemCreate, and last while a handle or a mapping is left.
	physical
	// ranged blocks end piece by piece, as they are unmapped: a model file, or virtual memory that
	// was mapped before the attach.
	ranged
	// hostBuffer blocks are ggml's, and end when it frees them.
	hostBuffer
	// hidden blocks are what the driver took with no allocation call.
	hidden
	// counted blocks last while the census finds them.
	counted
)

// block is a live piece of memory. Its size never changes, so that marks can share it.
type block struct {
	address uint64
	bytes   int64
	origin  origin
	account *account
	verdict *verdict
	born    uint64
	bornAt  time.Duration
	// index is its place in holdings.blocks, or -1 once it has ended.
	index int
	// context takes the block with it when it is destroyed.
	context uint64
	// references counts a physical block's handles and mappings.
	references int
	// A tenant is a part of its parent that has a class of its own: a tensor in a segment, or ggml's
	// buffer in a mapped file. It adds nothing to the total.
	parent *block
	*evidence
}

// evidence is what few blocks have.
type evidence struct {
	// region is the last that a census found here.
	region *event.Region
	reader event.Reader
	// file is set on the mapping of a model file.
	file    string
	tenants map[*block]bool
}

func (b *block) end() uint64   { return b.address + uint64(b.bytes) }
func (b *block) place() *place { return b.account.place }

func (b *block) details() *evidence {
	if b.evidence == nil {
		b.evidence = &evidence{}
	}
	return b.evidence
}

func (b *block) censusRegion() *event.Region {
	if b.evidence == nil {
		return nil
	}
	return b.region
}

func (b *block) isFile() bool { return b.evidence != nil && b.file != "" }

// source is where allocations come from.
type source struct {
	place *place
	stack *stack
	// call is empty for memory that only a census has seen.
	call string
}

// account counts the blocks of one class from one source.
type account struct {
	source
	class  Class
	counts versioned[counts]
	// trend is that of the source, whatever the class.
	trend *trend
}

type counts struct{ allocations, frees int64 }

type accountKey struct {
	source
	class Class
}

// holdings is what one process holds.
type holdings struct {
	blocks   []*block
	accounts map[accountKey]*account
	// sources is in order of appearance.
	sources []source
	trends  map[source]*trend
	// departed holds, for each mark, the blocks that were live then and have ended since.
	departed [markCount]struct {
		change uint64
		blocks []*block
	}

	// byAddress has the allocated blocks. CUDA has one address space for all devices and the host.
	byAddress   map[uint64]*block
	byHandle    map[uint64]*block
	mapped      map[uint64]mapping
	ranges      []*block
	hostBuffers map[uint64]*block
	// undo holds, for each thread, how to take back its last release should that fail.
	undo map[int]undo
}

func newHoldings() holdings {
	return holdings{
		accounts: map[accountKey]*account{}, trends: map[source]*trend{},
		byAddress: map[uint64]*block{}, byHandle: map[uint64]*block{},
		mapped: map[uint64]mapping{}, hostBuffers: map[uint64]*block{}, undo: map[int]undo{},
	}
}

func (h *holdings) account(from source, class Class) *account {
	if from.stack != nil && from.stack.recent != nil && from.stack.recent.source == from && from.stack.recent.class == class {
		return from.stack.recent
	}
	key := accountKey{from, class}
	a := h.accounts[key]
	if a == nil {
		if h.trends[from] == nil {
			h.sources, h.trends[from] = append(h.sources, from), &trend{}
		}
		a = &account{source: from, class: class, trend: h.trends[from]}
		h.accounts[key] = a
	}
	if from.stack != nil {
		from.stack.recent = a
	}
	return a
}

// allocate enters a new block and counts it.
func (l *Ledger) allocate(p *process, b *block, from source) {
	b.account = p.account(from, b.verdict.class)
	l.admit(p, b)
	b.account.counts.edit(l).allocations++
	if from.call != "" && b.origin != hidden && (b.parent == nil || from != b.parent.account.source) {
		from.place.space.lastGiven = l.change
	}
}

// free ends a block and counts it.
func (l *Ledger) free(p *process, b *block) {
	if b.index < 0 {
		return
	}
	if b.evidence != nil {
		for tenant := range b.tenants {
			l.free(p, tenant)
		}
	}
	l.retire(p, b)
	b.account.counts.edit(l).frees++
}

// revive undoes free. The old block stays ended, since marks may hold it.
func (l *Ledger) revive(p *process, old *block) *block {
	b := *old
	l.admit(p, &b)
	b.account.counts.edit(l).frees--
	return &b
}

func (l *Ledger) admit(p *process, b *block) {
	l.change++
	b.born, b.bornAt, b.index = l.change, l.now, len(p.blocks)
	p.blocks = append(p.blocks, b)
	switch b.origin {
	case allocated:
		p.byAddress[b.address] = b
	case hostBuffer:
		p.hostBuffers[b.address] = b
	case ranged:
		p.ranges = append(p.ranges, b)
	}
	if b.parent != nil {
		if b.parent.details().tenants == nil {
			b.parent.tenants = map[*block]bool{}
		}
		b.parent.tenants[b] = true
	}
	l.book(b, 1)
}

func (l *Ledger) retire(p *process, b *block) {
	l.change++
	last := p.blocks[len(p.blocks)-1]
	p.blocks[b.index], last.index = last, b.index
	p.blocks[len(p.blocks)-1] = nil
	p.blocks, b.index = p.blocks[:len(p.blocks)-1], -1
	switch b.origin {
	case allocated:
		delete(p.byAddress, b.address)
	case hostBuffer:
		delete(p.hostBuffers, b.address)
	case ranged:
		p.ranges = slices.DeleteFunc(p.ranges, func(other *block) bool { return other == b })
	}
	if b.parent != nil {
		delete(b.parent.tenants, b)
	}
	for which, m := range l.marks {
		if kept := &p.departed[which]; b.born <= m.change {
			if kept.change != m.change {
				clear(kept.blocks)
				kept.change, kept.blocks = m.change, kept.blocks[:0]
			}
			kept.blocks = append(kept.blocks, b)
		}
	}
	l.book(b, -1)
}

// book adds a block to the running totals, or with a sign of -1 takes it out.
func (l *Ledger) book(b *block, sign int64) {
	at, bytes := b.place(), sign*b.bytes
	at.space.bytes[b.verdict.class] += bytes
	if b.parent != nil {
		at.space.bytes[b.parent.verdict.class] -= bytes
		if outer := b.parent.account.trend; outer != b.account.trend {
			outer.add(l.now, -bytes)
			b.account.trend.add(l.now, bytes)
		}
	} else {
		b.account.trend.add(l.now, bytes)
		at.total += bytes
		l.held.add(at.space.memory, bytes)
	}
	if b.origin == allocated {
		at.space.rounding += sign * roundingOf(b.bytes)
	}
	at.space.changed(l.now)
}

// reclassify gives a block a new verdict for its whole life, unless it has a stronger one.
func (l *Ledger) reclassify(p *process, b *block, v *verdict) {
	old := b.verdict
	if v.strength < old.strength {
		return
	}
	b.verdict = v
	if v.class == old.class {
		return
	}
	own := b.bytes
	if b.evidence != nil {
		for tenant := range b.tenants {
			own -= tenant.bytes
		}
	}
	b.place().space.amend(b.bornAt, old.class, -own)
	b.place().space.amend(b.bornAt, v.class, own)
	b.account.counts.amend(l, b.born, func(c *counts) { c.allocations-- })
	b.account = p.account(b.account.source, v.class)
	b.account.counts.amend(l, b.born, func(c *counts) { c.allocations++ })
}

// blocksAt returns the blocks that were live at a mark.
func (l *Ledger) blocksAt(p *process, which int) []*block {
	if which == present {
		return p.blocks
	}
	m := l.marks[which]
	blocks := slices.DeleteFunc(slices.Clone(p.blocks), func(b *block) bool { return b.born > m.change })
	if kept := p.departed[which]; kept.change == m.change {
		blocks = append(blocks, kept.blocks...)
	}
	return blocks
}

// share is the part of a block that is in no tenant.
type share struct {
	*block
	own int64
}

func sharesOf(blocks []*block) []share {
	inTenants := map[*block]int64{}
	for _, b := range blocks {
		if b.parent != nil {
			inTenants[b.parent] += b.bytes
		}
	}
	shares := make([]share, len(blocks))
	for i, b := range blocks {
		shares[i] = share{b, b.bytes - inTenants[b]}
	}
	return shares
}

func byAddress(a, b *block) int { return cmp.Compare(a.address, b.address) }
