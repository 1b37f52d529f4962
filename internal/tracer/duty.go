//go:build linux

package tracer

import (
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/probe"
)

// budgets are the shares of one core's time that each kind of work may cost a process.
var budgets = [event.WorkCount]float64{event.Launches: 0.002, event.Copies: 0.001, event.Waits: 0.001}

const (
	// callCost is what the two probes of a call are reckoned to cost, and pointCost what it costs the
	// process to have a function's code patched and restored.
	callCost, pointCost = 7 * time.Microsecond, 20 * time.Microsecond
	// fullCredit is what may be spent at once. Short runs are counted whole within it.
	fullCredit = 10 * time.Millisecond

	bucketLength = 250 * time.Millisecond
	// longestWait bounds how long the probes stay on for a call that is being timed.
	longestWait = time.Second
)

// duty takes the probes on one kind of work in one process off and on, so that they keep to their
// budget. A breakpoint costs the same whatever its program does, so nothing less would help.
type duty struct {
	probes *bpf.Probes
	pid    int
	work   event.Work
	stop   chan struct{}

	// credit and paidFor belong to run.
	credit  time.Duration
	paidFor uint64
	settled uint64

	mutex     sync.Mutex
	libraries []workLibrary
	// attached is in the order in which it is to come off.
	attached []io.Closer
	on       bool
	ended    bool
	// since is when the open bucket began.
	since uint64
	// probed is how many calls had met a probe by then.
	probed   uint64
	reported map[bpf.TallyKey]bpf.Tally
	buckets  []bucket
}

type workLibrary struct {
	object *code.Object
	points []bpf.Point
}

type bucket struct {
	began, ended uint64
	paused       bool
	// cost is what the probes are reckoned to have taken of it.
	cost    time.Duration
	sums    map[bpf.TallyKey]bpf.Tally
	problem error
}

func newDuty(probes *bpf.Probes, pid int, work event.Work) (*duty, error) {
	now := bpf.Now()
	d := &duty{
		probes: probes, pid: pid, work: work, stop: make(chan struct{}), credit: fullCredit, settled: now,
		on: true, since: now, reported: map[bpf.TallyKey]bpf.Tally{},
	}
	return d, probes.Gate(pid, uint8(work), true)
}

// add probes a library at once, unless the probes are resting.
func (d *duty) add(library workLibrary) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.libraries = append(d.libraries, library)
	if !d.on {
		return nil
	}
	return d.attach(library)
}

func (d *duty) attach(libraries ...workLibrary) error {
	// Where probes come off one at a time, each library's hottest must go before any other.
	step := 1
	if d.probes.DetachesAtOnce() {
		step = 1 << 16
	}
	for first, more := 0, true; more; first += step {
		more = false
		for _, library := range libraries {
			if first >= len(library.points) {
				continue
			}
			attached, err := d.probes.Attach(library.object.Path(), d.pid, library.points[first:min(first+step, len(library.points))])
			if err != nil {
				return err
			}
			d.attached, more = append(d.attached, attached), true
		}
	}
	return nil
}

func (d *duty) run() {
	for d.watch() {
		d.pause()
		d.detach()
		d.settle()
		// Looks that came at even intervals could keep meeting the same phase of the work.
		wanted := fullCredit/2 + rand.N(fullCredit/2)
		for d.credit < wanted {
			if !d.sleep(min(4*bucketLength, time.Duration(float64(wanted-d.credit)/budgets[d.work])+time.Millisecond)) {
				return
			}
			d.settle()
			d.cut()
		}
		d.resume()
	}
}

func (d *duty) sleep(length time.Duration) (goOn bool) {
	select {
	case <-d.stop:
		return false
	case <-time.After(length):
		return true
	}
}

// watch returns when the credit is spent, or with false when the duty has ended.
func (d *duty) watch() bool {
	const busy, quiet = 4 * time.Millisecond, 25 * time.Millisecond
	interval, lastCut, calls := busy, bpf.Now(), uint64(0)
	for d.sleep(interval) {
		before := d.settled
		fresh, unfinished := d.settle()
		if fresh > 0 && calls == 0 {
			// The quiet before a burst must not thin its rate.
			d.cutQuiet(before)
			lastCut = before
		}
		if unfinished {
			calls++
		}
		if d.credit < 0 {
			return true
		}
		if interval, calls = quiet, calls+fresh; d.credit < fullCredit*9/10 {
			interval = busy
		}
		if age := time.Duration(d.settled - lastCut); age >= 8*bucketLength || age >= bucketLength && calls > 0 {
			d.cut()
			lastCut, calls = d.settled, 0
		}
	}
	return false
}

// settle brings the credit up to date.
func (d *duty) settle() (fresh uint64, unfinished bool) {
	calls, unfinished, alive := d.probes.ProbedCalls(d.pid, uint8(d.work))
	now := bpf.Now()
	if alive && calls >= d.paidFor {
		fresh, d.paidFor = calls-d.paidFor, calls
	}
	earned := time.Duration(float64(now-d.settled) * budgets[d.work])
	d.credit, d.settled = min(d.credit+earned-time.Duration(fresh)*callCost, fullCredit), now
	return fresh, unfinished
}

// pause lets the calls that began in time return, or the longest of them would never be counted.
func (d *duty) pause() {
	d.mutex.Lock()
	if !d.ended {
		_ = d.probes.Gate(d.pid, uint8(d.work), false) // It was open.
	}
	closed := bpf.Now()
	d.mutex.Unlock()
	for _, unfinished := d.settle(); unfinished && time.Duration(bpf.Now()-closed) < longestWait && d.sleep(time.Millisecond); {
		_, unfinished = d.settle()
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.cutAt(closed)
	d.on = false
}

func (d *duty) detach() {
	d.mutex.Lock()
	attached := d.attached
	d.attached = nil
	d.mutex.Unlock()
	var off sync.WaitGroup
	for _, probes := range attached {
		if off.Go(func() { _ = probes.Close() }); !d.probes.DetachesAtOnce() {
			off.Wait()
		}
	}
	off.Wait()
}

func (d *duty) resume() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.ended {
		return
	}
	for _, library := range d.libraries {
		d.credit -= time.Duration(len(library.points)) * pointCost
	}
	err := d.attach(d.libraries...)
	d.cutAt(bpf.Now())
	if err = errors.Join(err, d.probes.Gate(d.pid, uint8(d.work), true)); err != nil {
		// What some of the probes count is no sample of the whole.
		d.buckets[len(d.buckets)-1].problem, d.credit = err, -fullCredit
		return
	}
	d.on = true
}

func (d *duty) cut() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.cutAt(bpf.Now())
}

// cutQuiet closes the open bucket at a time until which no call began.
func (d *duty) cutQuiet(clock uint64) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if !d.ended && clock > d.since+uint64(bucketLength/5) {
		d.buckets, d.since = append(d.buckets, bucket{began: d.since, ended: clock}), clock
	}
}

// cutAt closes the open bucket. The mutex is held.
func (d *duty) cutAt(clock uint64) {
	if d.ended {
		return
	}
	b := bucket{began: d.since, ended: max(clock, d.since), paused: !d.on, sums: map[bpf.TallyKey]bpf.Tally{}}
	if probed, _, alive := d.probes.ProbedCalls(d.pid, uint8(d.work)); alive && probed >= d.probed {
		b.cost, d.probed = time.Duration(probed-d.probed)*callCost, probed
	}
	b.problem = d.probes.Tallies(func(key bpf.TallyKey, sum bpf.Tally) {
		if int(key.Pid) != d.pid || probe.WorkOf(key) != d.work {
			return
		}
		before := d.reported[key]
		if d.reported[key] = sum; sum != before && d.on {
			b.sums[key] = bpf.Tally{
				Calls: sum.Calls - before.Calls, Failures: sum.Failures - before.Failures,
				Bytes: sum.Bytes - before.Bytes, Nanoseconds: sum.Nanoseconds - before.Nanoseconds,
			}
		}
	})
	d.buckets, d.since = append(d.buckets, b), b.ended
}

// take returns the buckets that were closed by a time.
func (d *duty) take(clock uint64) (taken []bucket) {
	// The probes may be going on, which takes a while.
	if !d.mutex.TryLock() {
		return nil
	}
	defer d.mutex.Unlock()
	for len(d.buckets) > 0 && d.buckets[0].ended <= clock {
		taken, d.buckets = append(taken, d.buckets[0]), d.buckets[1:]
	}
	return taken
}

// end returns the last buckets, and has run return.
func (d *duty) end(clock uint64) []bucket {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	_ = d.probes.Gate(d.pid, uint8(d.work), false) // It may be closed already.
	d.cutAt(clock)
	for key := range d.reported {
		d.probes.DropTally(key)
	}
	d.ended = true
	close(d.stop)
	return d.buckets
}
