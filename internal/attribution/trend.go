package attribution

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// maxTrendPoints bounds a trend, of which there is one for each call site.
const maxTrendPoints = 128

// trend is a coarse history of one number. Unlike a timeline it keeps each step's lowest value too,
// which is what tells a leak.
type trend struct {
	points []trendPoint
	step   time.Duration
	value  int64
}

type trendPoint struct {
	time            time.Duration
	low, high, last int64
}

func (t *trend) add(now time.Duration, bytes int64) { t.set(now, t.value+bytes) }

func (t *trend) set(now time.Duration, value int64) {
	if value == t.value && len(t.points) > 0 {
		return
	}
	t.value, t.step = value, max(t.step, time.Millisecond)
	t.fold(trendPoint{now, value, value, value})
	for len(t.points) > maxTrendPoints {
		all := t.points
		t.points, t.step = all[:0], 2*t.step
		for _, point := range all {
			t.fold(point)
		}
	}
}

func (t *trend) fold(point trendPoint) {
	if n := len(t.points); n > 0 && t.points[n-1].time/t.step == point.time/t.step {
		last := &t.points[n-1]
		*last = trendPoint{point.time, min(last.low, point.low), max(last.high, point.high), point.last}
	} else {
		t.points = append(t.points, point)
	}
}

// at returns the value at a time, and the highest of the step that the time is in.
func (t *trend) at(when time.Duration) (value, highest int64) {
	for _, point := range t.points {
		if point.time/t.step == when/t.step {
			highest = point.high
		}
		if point.time <= when {
			value = point.last
		}
	}
	return value, max(value, highest)
}

// climb is a lasting rise of a trend's floor: of what is never given back.
type climb struct {
	from, to time.Duration
	bytes    int64
	steps    int
}

func (c climb) perSecond() float64 { return float64(c.bytes) / (c.to - c.from).Seconds() }

// climb tells a leak from a pool. A leak's floor goes on rising in every quarter of the time, and
// up to the end; a pool's slows and stops. exited allows for everything being freed on the way out.
func (t *trend) climb(end time.Duration, exited bool) (climb, bool) {
	const fewestSteps, leastBytes, shortest = 8, 256 << 10, time.Second
	points := t.points
	if len(points) < fewestSteps {
		return climb{}, false
	}
	watched := end - points[0].time
	for last := len(points) - 1; exited && last > 0 && points[last].time >= end-watched/10 && points[last].low < points[last-1].last; last-- {
		points = points[:last]
	}

	rises := risesOf(points)
	if len(rises) < fewestSteps {
		return climb{}, false
	}
	first, last := rises[0], rises[len(rises)-1]
	span := last.time - first.time
	endOf := func(quarter time.Duration) int {
		return sort.Search(len(rises), func(i int) bool { return rises[i].time > first.time+span*quarter/4 }) - 1
	}
	// The first quarter may hold the warm-up, so it counts for nothing.
	warm := rises[endOf(1)]
	c := climb{from: warm.time, to: last.time, bytes: last.floor - warm.floor, steps: len(rises) - 1 - endOf(1)}
	steady := true
	for quarter := time.Duration(2); quarter <= 4; quarter++ {
		steady = steady && rises[endOf(quarter)].floor-rises[endOf(quarter-1)].floor >= c.bytes/12
	}
	return c, steady && c.bytes >= leastBytes && span >= max(shortest, watched/4) && end-last.time <= span/2
}

// rise is a step up of the floor, the least that is held from then on.
type rise struct {
	time      time.Duration
	by, floor int64
}

func risesOf(points []trendPoint) (rises []rise) {
	floor := points[len(points)-1].last
	for i := len(points) - 1; i > 0; i-- {
		if before := min(points[i].low, points[i-1].last); before < floor {
			rises, floor = append(rises, rise{points[i].time, floor - before, floor}), before
		}
	}
	if len(rises) == 0 {
		return nil
	}
	// Temporaries that are live at the very end look like steps, but unlike the others.
	usual := slices.SortedFunc(slices.Values(rises), func(a, b rise) int { return cmp.Compare(a.by, b.by) })[len(rises)/2].by
	for rises[0].by > 4*usual {
		rises = rises[1:]
	}
	slices.Reverse(rises)
	return rises
}
