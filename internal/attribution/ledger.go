// Package attribution turns a stream of events into a report. It does no I/O and reads no clock, so
// a recording gives exactly the report that the live trace gave.
//
// A Ledger holds each process's blocks: its live pieces of memory. A block has a verdict, which is
// its class with the evidence for it. It has a place, which is what its call told of where it is,
// and a place lies in a space: one device, pinned memory or the host. Ledger.Apply leads to all that
// changes these, and Ledger.Report to all that reads them.
package attribution

import (
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Ledger keeps every live allocation of every process, in memory that does not grow with the
// number of events. It is not safe for concurrent use.
type Ledger struct {
	start    event.Start
	now      time.Duration
	lastLook time.Duration
	stacks   map[event.StackID]*stack
	// processes holds, in order of appearance, the live ones and the ended ones that held memory.
	processes []*process
	live      map[int]*process
	root      *process

	// change counts the changes to what is held. It orders them where times are equal.
	change uint64
	marks  [markCount]mark
	offset *time.Duration
	// held is the total of the live processes, and highest its maximum so far.
	held, highest totals

	devices      versioned[[]event.DeviceSample]
	health       map[int]*healthTally
	deviceErrors []DeviceError
	// lost counts all lost events, and lostAtLarge those of no known process.
	lost, lostAtLarge uint64
}

type process struct {
	pid int
	event.Process
	setup  event.Setup
	models []event.Model
	// everyModel keeps the models that have been unloaded too, by path.
	everyModel map[string]event.Model
	claim      *event.Claim
	exit       *Exit
	// born and ended are values of Ledger.change. ended is 0 while the process lives.
	born, ended uint64
	endedAt     time.Duration
	// idleSince is nil while the process is at work.
	idleSince *time.Duration
	// replaced is set when an exec ended it.
	replaced bool

	holdings
	placement
	driverState
	failures []*failure
	coverage
	surroundings
	torch torchState
	// steps and published are nil until there is word of either.
	steps     *stepTally
	published *publishedTally
	host      hostTally
	profile   *profileTally
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{change: 1, stacks: map[event.StackID]*stack{}, live: map[int]*process{}, health: map[int]*healthTally{}}
}

// Apply enters the next event of the stream.
func (l *Ledger) Apply(e event.Event) {
	l.passOffset(e.Time)
	l.now = max(l.now, e.Time)
	switch body := e.Body.(type) {
	case *event.Start:
		l.start = *body
	case *event.Stop:
		l.lastLook = body.LastLook
	case *event.Stack:
		l.stacks[body.ID] = newStack(body)
	case *event.Process:
		l.begin(e.PID, body)
	case *event.Sample:
		l.sample(body)
		l.completeScenes()
	case *event.LateDevices:
		l.start.Driver, l.start.Devices, l.start.NVMLProblem = body.Driver, body.Devices, body.NVMLProblem
	case *event.Health:
		l.checkHealth(body)
	case *event.DeviceError:
		l.deviceError(body)
	case *event.Lost:
		l.lost += body.Events
		if p := l.live[e.PID]; p != nil {
			p.lost += body.Events
		} else {
			l.lostAtLarge += body.Events
		}
	default:
		if p := l.live[e.PID]; p != nil {
			l.applyTo(p, body)
		}
	}
	l.notePeak()
}

func (l *Ledger) applyTo(p *process, body event.Body) {
	switch body := body.(type) {
	case *event.Call:
		l.call(p, body)
	case *event.Census:
		l.census(p, body)
	case *event.Step:
		p.step(body)
	case *event.StepProbes:
		t := p.stepTally()
		t.source, t.problem = body.Source, body.Problem
	case *event.EngineMetrics:
		p.publish(l.now, body)
	case *event.Profile:
		p.addProfile(l.now, body)
	case *event.HostUsage:
		p.use(l.now, body)
	case *event.Setup:
		p.setup = *body
	case *event.Models:
		p.models = body.Files
		for _, model := range body.Files {
			p.everyModel[model.Path] = model
		}
	case *event.Checkpoint:
		l.restore(p, body)
	case *event.Claim:
		p.claim = body
	case *event.Activity:
		if p.idleSince = nil; body.Idle {
			p.idleSince = new(l.now - body.For)
		}
	case *event.Gap:
		p.noteGap(body)
	case *event.Exit:
		p.exit = &Exit{Seconds: l.now.Seconds(), Code: body.Code, Signal: body.Signal, OOMKilled: body.OOMKilled}
		if body.OOMKilled {
			l.setMark(oomMark)
		}
		l.end(p)
	default:
		p.note(body)
	}
}

func (l *Ledger) begin(pid int, identity *event.Process) {
	old := l.live[pid]
	if old != nil {
		old.replaced = true
		l.end(old)
	}
	l.change++
	p := &process{
		pid: pid, Process: *identity, born: l.change, everyModel: map[string]event.Model{},
		holdings: newHoldings(), placement: newPlacement(), driverState: newDriverState(), coverage: newCoverage(identity),
		torch: newTorchState(),
	}
	l.processes, l.live[pid] = append(l.processes, p), p
	if l.root == nil || l.root == old {
		l.root = p
	}
}

// end leaves what the process held as it was, since that is its state at the moment "end".
func (l *Ledger) end(p *process) {
	l.change++
	p.ended, p.endedAt = l.change, l.now
	delete(l.live, p.pid)
	for _, s := range p.spaces {
		l.held.add(s.memory, -s.total())
		s.timeline.record(l.now, &[ClassCount]int64{})
	}
	generated := p.steps != nil && p.steps.steps > 0 || p.published != nil && p.published.latest != nil
	if len(p.spaces) == 0 && len(p.failures) == 0 && !generated && !p.profile.sawCalls() && (p.exit == nil || !p.exit.OOMKilled) && (p != l.root || p.replaced) {
		l.processes = slices.DeleteFunc(l.processes, func(other *process) bool { return other == p })
	}
}
