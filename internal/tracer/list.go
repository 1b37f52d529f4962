package tracer

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

const (
	// rereadRest is how many times longer than a census took the next one waits, which bounds
	// the share of a core that they take.
	rereadRest = 300
	// firstLoadWindow is the least time between the two readings that a load needs.
	firstLoadWindow = 50 * time.Millisecond
)

// Lister finds every GPU and inference process. It remembers what it has read, so that a second
// Scan costs little. It is not safe for concurrent use.
type Lister struct {
	// Scope may be set before the first Scan.
	Scope Scope

	start  event.Start
	system system
	// roots, if any, limit it to these processes and their descendants.
	roots  []int
	rota   process.Rota
	listed map[int]*listed
	// rested is when a process may next be read again.
	rested time.Time
}

// system is what a Lister needs of an operating system.
type system interface {
	pids() []int
	// sample returns nil if there is no device.
	sample() *event.Sample
	// now is on the clock of vitals.started.
	now() uint64
	vitals(pid int) (v vitals, alive bool)
	// inferring returns those of pids that look like inference processes.
	inferring(pids []int) []int
	// read returns the bodies that describe a process, beginning with its Process, or nil if it
	// has gone. Only a deep one looks for models and bookkeeping.
	read(pid int, deep bool) []event.Body
}

// vitals are cheap to read, and tell whether a process is the same and has changed.
type vitals struct {
	incarnation
	virtualBytes uint64
	footprint    *event.Footprint
}

// incarnation tells apart the programs that have had one PID.
type incarnation struct {
	started uint64
	name    string
}

type listed struct {
	incarnation
	inferring bool
	arguments []string
	bodies    []event.Body
	// sizes are as they were when it was read, at readAt.
	sizes  sizes
	readAt time.Time
}

// sizes change when a process loads or frees something, and so tell when to read it again.
type sizes struct{ virtual, device uint64 }

// NewLister returns a lister of the whole machine or, if roots are given, of their trees.
func NewLister(version string, roots []int) *Lister {
	l := &Lister{start: event.Start{Mode: "ps", Version: version}, roots: roots, listed: map[int]*listed{}}
	l.system = openSystem(&l.start)
	return l
}

// Scan emits one whole stream, of the machine as it is now.
func (l *Lister) Scan(emit func(event.Event)) {
	first, start := l.rested.IsZero(), l.start
	start.Wall = time.Now().UTC()
	if first {
		l.rested = start.Wall
	}
	sampledAt, sample := l.system.now(), l.system.sample()
	pids, held := l.scope(), deviceBytes(sample)
	l.admit(l.system.inferring(l.rota.Due(pids, start.Wall)), pids, held)

	footprints := map[int]*event.Footprint{}
	for _, pid := range l.byAge() {
		v, alive := l.refresh(pid, held[pid])
		if !alive {
			delete(l.listed, pid)
		}
		footprints[pid] = v.footprint
	}
	if first && sample != nil && len(sample.Others) > 0 {
		time.Sleep(firstLoadWindow - time.Since(start.Wall))
		sample = l.system.sample()
	}

	emit(event.Event{Body: &start})
	for _, pid := range slices.Sorted(maps.Keys(l.listed)) {
		p := l.listed[pid]
		// One that is younger than the sample may have taken over the PID of a holder in it.
		if _, holds := held[pid]; holds && p.started > sampledAt || !holds && l.wraps(pid) {
			continue
		}
		for _, body := range p.describe(footprints[pid], held[pid]) {
			emit(event.Event{PID: pid, Body: body})
		}
	}
	if sample != nil {
		emit(event.Event{Body: sample})
	}
	emit(event.Event{Body: &event.Stop{}})
}

// describe gives what was read of a process, with what it holds now.
func (p *listed) describe(footprint *event.Footprint, held uint64) []event.Body {
	bodies := slices.Clone(p.bodies)
	if footprint != nil {
		bodies = append(bodies, footprint)
	}
	if p.inferring && p.sizes.device != held {
		age := time.Since(p.readAt).Round(time.Second)
		bodies = append(bodies, &event.Gap{Reason: fmt.Sprintf("its GPU memory has changed since the split was read, %s ago", age)})
	}
	return bodies
}

// scope returns the PIDs that may be listed, in ascending order.
func (l *Lister) scope() []int {
	var pids []int
	if len(l.roots) == 0 {
		pids = l.system.pids()
	}
	for _, root := range l.roots {
		tree, _ := process.Tree(root)
		pids = append(pids, tree...)
	}
	slices.Sort(pids)
	return slices.DeleteFunc(slices.Compact(pids), func(pid int) bool { return pid == os.Getpid() || !l.Scope.holds(pid) })
}

// deviceBytes has an entry for every holder, even one whose size the driver does not give.
func deviceBytes(sample *event.Sample) map[int]uint64 {
	held := map[int]uint64{}
	if sample == nil {
		return held
	}
	for holder := range holdersOf(slices.Concat(sample.Devices, sample.Others)) {
		held[holder.PID] += 0
		if holder.Bytes != nil {
			held[holder.PID] += *holder.Bytes
		}
	}
	return held
}

// admit brings the list up to date with the processes that were found inferring, and the holders.
func (l *Lister) admit(inferring, scope []int, held map[int]uint64) {
	inScope := func(pid int) bool { _, found := slices.BinarySearch(scope, pid); return found }
	maps.DeleteFunc(l.listed, func(pid int, p *listed) bool {
		_, holds := held[pid]
		return !inScope(pid) || !holds && !p.inferring
	})
	for _, pid := range inferring {
		if p := l.listed[pid]; p == nil || !p.inferring {
			l.listed[pid] = &listed{}
		}
	}
	for pid := range held {
		if l.listed[pid] == nil && inScope(pid) {
			l.listed[pid] = &listed{}
		}
	}
	for pid, p := range l.listed {
		v, _ := l.system.vitals(pid)
		if p.bodies != nil && p.incarnation == v.incarnation {
			continue
		}
		// It is judged again now that its incarnation is known, since the PID may have changed hands.
		*p = listed{incarnation: v.incarnation, inferring: len(l.system.inferring([]int{pid})) > 0}
		if _, holds := held[pid]; !holds && !p.inferring {
			delete(l.listed, pid)
		}
	}
}

// byAge puts first the process that was read longest ago.
func (l *Lister) byAge() []int {
	return slices.SortedFunc(maps.Keys(l.listed), func(a, b int) int { return l.listed[a].readAt.Compare(l.listed[b].readAt) })
}

// refresh reads a process if it is new, or has changed and there is time. It reports whether the
// process is still the one that was admitted.
func (l *Lister) refresh(pid int, held uint64) (vitals, bool) {
	p, began := l.listed[pid], time.Now()
	v, alive := l.system.vitals(pid)
	now := sizes{v.virtualBytes, held}
	outdated := p.inferring && (now != p.sizes || began.Sub(p.readAt) > process.LongestWait) && began.After(l.rested)
	if alive && (p.bodies == nil || outdated) {
		again := p.bodies != nil
		p.arguments, p.bodies, p.sizes, p.readAt = process.Arguments(pid), l.system.read(pid, p.inferring), now, began
		if again {
			l.rested = began.Add(rereadRest * time.Since(began))
		}
		v, alive = l.system.vitals(pid)
	}
	return v, alive && v.incarnation == p.incarnation && p.bodies != nil
}

// wraps reports whether a process has a server's command line only because it started the server,
// as sudo and timeout do.
func (l *Lister) wraps(pid int) bool {
	outer := l.listed[pid].arguments
	for _, other := range l.listed {
		inner := other.arguments
		if len(inner) > 1 && len(inner) < len(outer) && other.bodies[0].(*event.Process).Parent == pid && slices.Equal(outer[len(outer)-len(inner)+1:], inner[1:]) {
			return true
		}
	}
	return false
}
