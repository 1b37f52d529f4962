package attribution

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// lastChance is the last moment at which a leak could have been seen to go on. llmtrace's own last
// look is no such time, and nor is the rest of a server that waits for requests. Rest proves nothing
// of an unknown program, which may just have finished loading.
func (d *diagnosis) lastChance() time.Duration {
	end := min(d.lastMoment(), d.l.now-d.l.lastLook)
	if d.p.idleSince != nil && d.p.runtime().Name != unknownRuntime {
		return min(end, *d.p.idleSince)
	}
	return end
}

func (d *diagnosis) growth() {
	end := d.lastChance()
	for _, from := range d.p.sources {
		c, climbs := d.p.trends[from].climb(end, d.p.ended != 0)
		if !climbs {
			continue
		}
		// Weights grow while they load, and a KV cache while a reply is written.
		if class := d.growingClass(from, c); class != Weights && class != KVCache {
			label, frames, _ := from.stack.describe(from.call)
			finding := d.growthFinding(from.place.space, c, class.prose(), " at "+label)
			finding.Class, finding.Frames = class.String(), frames
			if class == Driver {
				finding.Remedy = remedyFor(graphGrowth, d.p.runtime().Name)
			} else if from.stack == nil && from.call == "" {
				finding.Remedy = "attach with --tensors to see which line keeps them"
			}
			d.add(finding)
		}
	}
	for _, s := range d.sortedSpaces() {
		if c, climbs := s.remainder.climb(end, d.p.ended != 0); climbs {
			finding := d.growthFinding(s, c, "unexplained memory", "")
			finding.Remedy = "no traced call takes this memory; look at graphs, streams, events and kernels that are loaded late"
			d.add(finding)
		}
	}
}

// growingClass picks, of the classes that a source has, the one that grew most in its space.
func (d *diagnosis) growingClass(from source, c climb) Class {
	points := from.place.space.timeline.points
	at := func(when time.Duration) (bytes [ClassCount]int64) {
		for _, point := range points {
			if point.Time <= when {
				bytes = point.Bytes
			}
		}
		return bytes
	}
	before, after, best := at(c.from), at(c.to), ClassCount
	for class := range ClassCount {
		a := d.p.accounts[accountKey{from, class}]
		if a != nil && a.counts.now.allocations > 0 && (best == ClassCount || after[class]-before[class] > after[best]-before[best]) {
			best = class
		}
	}
	return min(best, Other)
}

func (d *diagnosis) growthFinding(s *space, c climb, what, where string) Finding {
	rate := c.perSecond()
	f := Finding{
		Kind: findingGrowth, Space: s.String(), Bytes: c.bytes, BytesPerSecond: int64(rate),
		Message:  fmt.Sprintf("%s of %s in %s keeps rising by %s a second%s", what, d.p.name(), s, size(int64(rate)), where),
		Evidence: []string{fmt.Sprintf("%s that was never given back between %s and %s, in %d or more steps", size(c.bytes), seconds(c.from), seconds(c.to), c.steps)},
	}
	// After an exit the device's own figure no longer holds the process's share.
	if free := d.l.capacity(s.spaceKey) - s.deviceUsed; s.deviceUsed > 0 && free >= 0 {
		left := min(float64(free)/rate, (10 * 365 * 24 * time.Hour).Seconds())
		f.SecondsLeft = &left
		f.Message += "; the device is full in " + seconds(time.Duration(left*float64(time.Second)))
		f.Evidence = append(f.Evidence, size(free)+" of the device was free at the last reading; the time left assumes that the rate holds")
	} else if s.memory == event.DeviceMemory {
		f.Evidence = append(f.Evidence, "the time until the device is full is not known without NVML's figure for it")
	}
	if made, unmade := d.p.made[graphs], d.p.unmade[graphs]; made > 0 {
		f.Message += fmt.Sprintf("; %d graphs made, %d destroyed", made, unmade)
		f.Evidence = append(f.Evidence, fmt.Sprintf("%d more graphs were made than destroyed", made-unmade))
	}
	return f
}

// loadSpike looks for a peak that ended before the process first came to rest.
func (d *diagnosis) loadSpike() {
	const leastBytes, rest = 64 << 20, 2 * time.Second
	for _, s := range d.sortedSpaces() {
		points := s.timeline.points
		if s.memory != event.DeviceMemory || d.p.Preexisting && d.p.blind != "" || len(points) == 0 {
			continue
		}
		phases := PhasesOf(points, d.lastMoment())
		peak, level := allocatedIn(&phases.Highest), allocatedIn(&phases.Level)
		// A smaller cache afterwards is a sleep or another model.
		if peak-level < max(leastBytes, level/4) || phases.Highest[KVCache] > phases.Level[KVCache] {
			continue
		}
		rested := false
		var since Point
		for _, point := range points {
			if allocatedIn(&point.Bytes) == allocatedIn(&since.Bytes) && point.Highest == point.Bytes {
				continue
			}
			rested = rested || allocatedIn(&since.Bytes) >= level*9/10 && point.Time-since.Time >= rest
			if since = point; point.Time > phases.HighestAt {
				break
			}
		}
		from, excess := d.largestAtPeak(s, phases)
		if rested || excess <= 0 {
			continue
		}
		label, frames, _ := from.stack.describe(from.call)
		d.add(Finding{
			Kind: findingLoadSpike, Space: s.String(), Bytes: peak - level, Frames: frames,
			Message: fmt.Sprintf("%s needs %s in %s while it loads but %s afterwards; %s of the difference is from %s",
				d.p.name(), size(peak), s, size(level), size(excess), label),
			Evidence: []string{
				fmt.Sprintf("at %s: %s", seconds(phases.HighestAt), listClasses(phases.Highest)),
				fmt.Sprintf("at %s: %s", seconds(phases.Settled), listClasses(phases.Level)),
			},
		})
	}
}

// largestAtPeak returns the source that held the most at the peak beyond what it held when settled.
func (d *diagnosis) largestAtPeak(s *space, phases Phases) (source, int64) {
	excess := func(from source) int64 {
		_, highest := d.p.trends[from].at(phases.HighestAt)
		settled, _ := d.p.trends[from].at(phases.Settled)
		return highest - settled
	}
	here := slices.DeleteFunc(slices.Clone(d.p.sources), func(from source) bool { return from.place.space != s })
	if len(here) == 0 {
		return source{}, 0
	}
	from := slices.MaxFunc(here, func(a, b source) int { return cmp.Compare(excess(a), excess(b)) })
	return from, excess(from)
}
