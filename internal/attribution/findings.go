package attribution

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// The kinds of finding, the most pressing first.
const (
	findingDeviceLost    = "device_lost"
	findingXid           = "xid"
	findingECC           = "ecc"
	findingOOM           = "oom"
	findingCrash         = "crash"
	findingDriverHung    = "driver_hung"
	findingEngineError   = "engine_error"
	findingGrowth        = "growth"
	findingFailedCall    = "failed_call"
	findingPreemption    = "preemption"
	findingThrottled     = "throttled"
	findingFragmentation = "fragmentation"
	findingLoadSpike     = "load_spike"
	findingIdleContext   = "idle_context"
	findingIdleChild     = "idle_child"
	findingOffload       = "cpu_offload"
	findingImbalance     = "imbalance"
	findingHostDelay     = "host_delay"
)

var findingOrder = []string{
	findingDeviceLost, findingXid, findingECC, findingOOM, findingCrash, findingDriverHung, findingEngineError, findingGrowth, findingFailedCall,
	findingPreemption, findingThrottled, findingFragmentation, findingLoadSpike, findingIdleContext, findingIdleChild, findingOffload, findingImbalance,
	findingHostDelay,
}

// diagnosis gathers the findings on one process.
type diagnosis struct {
	l     *Ledger
	p     *process
	found []Finding
}

// findings looks at the whole trace for what happened, and at the reported moment for what is held.
func (l *Ledger) findings(r *Report, which int, when When) []Finding {
	all := append([]Finding{}, l.deviceFindings()...)
	for _, p := range l.processes {
		// A listing rests on inference too often to pass judgement.
		if p.ended != 0 && when == Now || l.start.Mode == "ps" {
			continue
		}
		d := diagnosis{l: l, p: p}
		d.outOfMemory()
		d.death()
		d.growth()
		d.loadSpike()
		d.failedCalls()
		d.engineErrors()
		d.hostDelay()
		if i := slices.IndexFunc(r.Processes, func(shown Process) bool { return shown.origin == p }); i >= 0 {
			shown := &r.Processes[i]
			d.fragmentation(which)
			d.idleContext(shown, which, when)
			d.idleChild(shown, r)
			d.offload(shown)
			d.imbalance(shown)
		}
		all = append(all, d.found...)
	}
	rank := func(f Finding) int {
		if f.Recovered {
			return len(findingOrder)
		}
		return slices.Index(findingOrder, f.Kind)
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Bytes, a.Bytes)) })
	for i := range r.Processes {
		r.Processes[i].origin = nil
	}
	return all
}

func (d *diagnosis) add(f Finding) {
	f.PID, f.Remedy = d.p.pid, cmp.Or(f.Remedy, remedyFor(f.Kind, d.p.runtime().Name))
	if f.Frames == nil {
		f.Frames = []event.Frame{}
	}
	d.found = append(d.found, f)
}

// lastMoment is when the process was last seen alive.
func (d *diagnosis) lastMoment() time.Duration { return d.l.timeOf(present, d.p) }

func (d *diagnosis) sortedSpaces() []*space {
	spaces := slices.Collect(maps.Values(d.p.spaces))
	slices.SortFunc(spaces, func(a, b *space) int { return spaceOrder(a.spaceKey, b.spaceKey) })
	return spaces
}
