package attribution

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// unknownIndex is the index of the space for device memory whose device cannot be shown.
const unknownIndex = -1

// space is one process's memory on one device, or pinned, or on the host.
type space struct {
	spaceKey
	bytes    [ClassCount]int64
	peak     int64
	timeline timeline
	// rounding is what the driver is expected to add to the live allocations.
	rounding int64
	reading  versioned[reading]
	// remainder is NVML's figure less the total and the rounding.
	remainder trend
	// deviceUsed is what all processes held on the device at the last reading that listed this one.
	deviceUsed int64
	// lastGiven is Ledger.change at the last allocation that a call was granted.
	lastGiven uint64
}

type spaceKey struct {
	memory event.Memory
	// index is NVML's.
	index int
}

func (k spaceKey) String() string {
	switch {
	case k.memory == event.PinnedMemory:
		return "pinned"
	case k.memory != event.DeviceMemory:
		return "host"
	case k.index == unknownIndex:
		return "cuda:?"
	case k.beyondNVML():
		return otherSpaceName(k.index)
	}
	return "cuda:" + strconv.Itoa(k.index)
}

// IsDevice reports whether a space is on a GPU, where the driver has a figure to compare with.
func IsDevice(space string) bool { return space != "host" && space != "pinned" }

// Sum adds up the classes.
func Sum(bytes [ClassCount]int64) int64 { return sum(&bytes) }

func sum(bytes *[ClassCount]int64) (total int64) {
	for _, b := range bytes {
		total += b
	}
	return total
}

func (s *space) total() int64 { return sum(&s.bytes) }

func (s *space) changed(now time.Duration) {
	s.peak = max(s.peak, s.total())
	s.timeline.record(now, &s.bytes)
}

// amend corrects the running totals as from an earlier time.
func (s *space) amend(since time.Duration, class Class, bytes int64) {
	s.bytes[class] += bytes
	s.timeline.amend(since, class, bytes)
}

// A place is all that a call tells of where its memory is. Which space that is can become known,
// or be corrected, later.
type place struct {
	placeKey
	space *space
	total int64
	// settled is its total at the last reading of NVML.
	settled int64
}

type placeKey struct {
	memory event.Memory
	// ordinal is the process's own number for the device. Failing that there is the context, and
	// failing that the thread, whose context was set before the attach.
	ordinal int
	context uint64
	thread  int
}

type placement struct {
	places map[placeKey]*place
	spaces map[spaceKey]*space
	// ordered holds the places in order of appearance.
	ordered []*place
}

func newPlacement() placement {
	return placement{places: map[placeKey]*place{}, spaces: map[spaceKey]*space{}}
}

func (p *placement) space(key spaceKey) *space {
	if p.spaces[key] == nil {
		p.spaces[key] = &space{spaceKey: key}
	}
	return p.spaces[key]
}

func keyOf(c *event.Call) placeKey {
	key := placeKey{memory: c.Memory, ordinal: event.UnknownDevice}
	switch {
	case c.Memory != event.DeviceMemory:
	case c.Device >= 0:
		key.ordinal = c.Device
	case c.Context != 0:
		key.context = c.Context
	default:
		key.thread = c.Thread
	}
	return key
}

func (l *Ledger) placeOf(p *process, c *event.Call) *place {
	key := keyOf(c)
	if key.memory == event.DeviceMemory && len(l.start.Devices) == 1 && key.ordinal < event.FirstHIP {
		key = placeKey{memory: key.memory}
	}
	// Most calls are for the first place.
	if len(p.ordered) > 0 && p.ordered[0].placeKey == key {
		return p.ordered[0]
	}
	at := p.places[key]
	if at == nil {
		at = &place{placeKey: key, space: p.space(l.spaceFor(p, key))}
		p.places[key], p.ordered = at, append(p.ordered, at)
	}
	return at
}

func (l *Ledger) devicePlace(p *process, ordinal int) *place {
	return l.placeOf(p, &event.Call{Memory: event.DeviceMemory, Device: ordinal})
}

// spaceFor numbers a device as NVML does. It never assumes device 0.
func (l *Ledger) spaceFor(p *process, key placeKey) spaceKey {
	if key.memory != event.DeviceMemory {
		return spaceKey{memory: key.memory}
	}
	if at := p.places[key]; at != nil {
		return at.space.spaceKey
	}
	if p.onHIP(key) {
		return l.hipSpace(p, key.ordinal)
	}
	if len(l.start.Devices) == 1 {
		return spaceKey{key.memory, l.start.Devices[0].Index}
	}
	list, limited := p.setup.Environment["CUDA_VISIBLE_DEVICES"]
	visible := strings.Split(list, ",")
	ordinal := key.ordinal
	if limited && len(visible) == 1 {
		ordinal = 0
	}
	if !limited || ordinal == event.UnknownDevice {
		return spaceKey{key.memory, ordinal}
	}
	if ordinal < len(visible) {
		entry := strings.TrimSpace(visible[ordinal])
		if index, err := strconv.Atoi(entry); err == nil && index >= 0 {
			return spaceKey{key.memory, index}
		}
		for _, device := range l.start.Devices {
			if strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(device.UUID, entry) {
				return spaceKey{key.memory, device.Index}
			}
		}
	}
	return spaceKey{key.memory, unknownIndex}
}

// move puts a place, with all that it has held, in another space.
func (l *Ledger) move(p *process, at *place, to *space) {
	from := at.space
	if from == to {
		return
	}
	alone := !slices.ContainsFunc(p.ordered, func(other *place) bool { return other != at && other.space == from })
	for _, b := range p.blocks {
		if b.place() != at {
			continue
		}
		for sign, s := range map[int64]*space{-1: from, 1: to} {
			s.amend(b.bornAt, b.verdict.class, sign*b.bytes)
			if b.parent != nil {
				s.amend(b.bornAt, b.parent.verdict.class, -sign*b.bytes)
			}
			if b.origin == allocated {
				s.rounding += sign * roundingOf(b.bytes)
			}
		}
	}
	at.space = to
	if alone {
		to.peak, from.peak = max(to.peak, from.peak), 0
		if !from.reading.now.listed {
			delete(p.spaces, from.spaceKey)
		}
	}
	to.changed(l.now)
}

// orderUncertain reports whether CUDA may number the devices otherwise than NVML. It puts the
// fastest first unless told not to.
func (l *Ledger) orderUncertain(p *process) bool {
	return p.setup.Environment["CUDA_DEVICE_ORDER"] != "PCI_BUS_ID" &&
		slices.ContainsFunc(l.start.Devices, func(d event.Device) bool { return d.Name != l.start.Devices[0].Name })
}

// correctPlaces uses a quiet reading of NVML to show or correct the devices of places. reported is
// what the process holds on each device that lists it, and grown what it has gained there.
func (l *Ledger) correctPlaces(p *process, reported, grown map[int]int64) {
	var holding, growing, numbered []*place
	for _, at := range p.ordered {
		// One whose memory was freed before this reading still has its peak and its sites to be placed.
		if at.memory != event.DeviceMemory || at.total == 0 && at.space.index != unknownIndex || at.space.beyondNVML() {
			continue
		}
		holding = append(holding, at)
		if at.total > at.settled {
			growing = append(growing, at)
		}
		if at.ordinal >= 0 && at.total > 0 {
			numbered = append(numbered, at)
		}
	}
	onlyOf := func(amounts map[int]int64) (index int, bytes int64) {
		for index, bytes = range amounts {
		}
		return index, bytes
	}
	switch {
	case len(reported) == 1 && len(numbered) <= 1:
		index, _ := onlyOf(reported)
		for _, at := range holding {
			l.move(p, at, p.space(spaceKey{event.DeviceMemory, index}))
		}
	case len(grown) == 1 && len(growing) == 1 && growing[0].space.index == unknownIndex:
		if index, bytes := onlyOf(grown); bytes >= growing[0].total-growing[0].settled {
			l.move(p, growing[0], p.space(spaceKey{event.DeviceMemory, index}))
		}
	case l.orderUncertain(p):
		fits := func(at *place, s *space) bool { return at.total <= reported[s.index] }
		for _, a := range numbered {
			for _, b := range numbered {
				if first, second := a.space, b.space; !fits(a, first) && fits(a, second) && fits(b, first) {
					l.move(p, a, p.space(second.spaceKey))
					l.move(p, b, p.space(first.spaceKey))
					a.space.peak, b.space.peak = a.space.total(), b.space.total()
				}
			}
		}
	}
	for _, at := range p.ordered {
		at.settled = at.total
	}
}

func spaceOrder(a, b spaceKey) int {
	return cmp.Or(cmp.Compare(a.memory, b.memory), cmp.Compare(uint(a.index), uint(b.index)))
}
