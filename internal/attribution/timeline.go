package attribution

import (
	"sort"
	"time"
)

// maxPoints bounds a timeline. Its step doubles whenever it would grow past this.
const maxPoints = 1024

// timeline is the history of one space's classes. A point is kept only where they change, and where
// points are merged the highest state survives, so that no spike is lost.
type timeline struct {
	points []Point
	step   time.Duration
}

func (t *timeline) record(now time.Duration, bytes *[ClassCount]int64) {
	t.step = max(t.step, time.Millisecond)
	t.points = merged(t.points, &Point{now, *bytes, *bytes}, t.step)
	for len(t.points) > maxPoints {
		t.step *= 2
		all := t.points
		t.points = all[:0]
		for _, point := range all {
			t.points = merged(t.points, &point, t.step)
		}
	}
}

// merged appends a point, or folds it into the last one if they are in the same step.
func merged(points []Point, point *Point, step time.Duration) []Point {
	if len(points) == 0 || points[len(points)-1].Time/step != point.Time/step {
		return append(points, *point)
	}
	last := &points[len(points)-1]
	last.Time, last.Bytes = point.Time, point.Bytes
	if sum(&point.Highest) >= sum(&last.Highest) {
		last.Highest = point.Highest
	}
	return points
}

func (t *timeline) amend(since time.Duration, class Class, bytes int64) {
	first := sort.Search(len(t.points), func(i int) bool { return t.points[i].Time >= since })
	for i := first; i < len(t.points); i++ {
		point := &t.points[i]
		point.Bytes[class] = max(point.Bytes[class]+bytes, 0)
		point.Highest[class] = max(point.Highest[class]+bytes, 0)
	}
}
