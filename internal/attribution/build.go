package attribution

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Detail says how much a report holds.
type Detail bool

// The levels of detail.
const (
	Summary Detail = false
	// WithRanges fills in Memory.Ranges.
	WithRanges Detail = true
)

// Report describes a moment of the trace so far. The report shares nothing that later events change.
func (l *Ledger) Report(when When, detail Detail) (*Report, error) {
	which, name, err := l.resolve(when)
	if err != nil {
		return nil, err
	}
	r := &Report{
		Schema: Schema, Mode: l.start.Mode, Started: l.start.Wall, Seconds: l.now.Seconds(), At: At{name, l.now.Seconds()},
		LostEvents: l.lost, Hardware: l.hardware(which), Processes: []Process{}, Findings: []Finding{},
	}
	if which != present {
		r.At.Seconds = l.marks[which].time.Seconds()
	}
	absent := 0
	for _, p := range l.processes {
		shown := !p.replaced && (p.ended == 0 || when != Now)
		if which != present {
			change := l.marks[which].change
			shown = p.born <= change && (p.ended == 0 || p.ended > change)
		}
		if shown {
			r.Processes = append(r.Processes, l.describe(p, which, detail))
		} else if which != present && !p.replaced && (len(p.spaces) > 0 || len(p.failures) > 0) {
			absent++
		}
	}
	for i := range r.Processes {
		if p := &r.Processes[i]; p.Generation != nil {
			p.Generation.KV.weigh(p, r.Processes[i+1:])
		}
	}
	if absent > 0 {
		r.Warnings = append(r.Warnings, english.Plural(absent, "more process", "more processes")+" used memory at other times; see --at end")
	}
	r.Findings = l.findings(r, which, when)
	return r, nil
}

func (l *Ledger) describe(p *process, which int, detail Detail) Process {
	shares := sharesOf(l.blocksAt(p, which))
	out := Process{
		PID: p.pid, Parent: p.Parent, Command: strings.Join(p.Command, " "), Executable: p.Executable, User: p.User,
		Runtime: p.runtime(), Memory: []Memory{}, Failures: []Failure{}, Exit: p.exit, IdleSeconds: l.idleTime(p, which).Seconds(), origin: p,
	}
	model := p.mainModel(shares, out.Runtime)
	if model != nil {
		out.Model = describeModel(model, shares)
		out.Model.countSlots(p, shares)
	}
	var siteOf map[*account]int
	out.Sites, siteOf = l.sites(p, which, shares)

	estimates, whyNoEstimate := l.estimate(p, model, out.Runtime)
	inSpace := p.sharesBySpace(shares, estimates)
	for _, key := range slices.SortedFunc(maps.Keys(inSpace), spaceOrder) {
		memory := l.memory(p, which, key, inSpace[key], estimates[key])
		if detail == WithRanges {
			memory.Ranges = rangesOf(inSpace[key], siteOf)
		}
		out.Memory = append(out.Memory, memory)
	}

	for _, f := range p.failures {
		out.Failures = append(out.Failures, f.report())
	}
	if p.claim != nil {
		out.Claim = &Claim{Source: p.claim.Source, Bytes: bytesOf(p.claim.Bytes), DeviceBytes: bytesOf(p.claim.DeviceBytes)}
	}
	out.Notes = l.notes(p, shares, inSpace, whyNoEstimate)
	l.surround(p, which, &out)
	out.Generation, out.Host, out.Profile = l.generation(p, &out), p.host.report(), p.profile.report(l.timeOf(present, p))
	return out
}

// sharesBySpace has a key for every space to be reported, even one that holds nothing now.
func (p *process) sharesBySpace(shares []share, estimates map[spaceKey]map[Class]Figure) map[spaceKey][]share {
	inSpace := map[spaceKey][]share{}
	for key := range estimates {
		inSpace[key] = nil
	}
	for key, s := range p.spaces {
		// A module's call can name an unknown device that then never holds anything.
		if key.index != unknownIndex || s.peak > 0 {
			inSpace[key] = nil
		}
	}
	for _, s := range shares {
		key := s.place().space.spaceKey
		inSpace[key] = append(inSpace[key], s)
	}
	return inSpace
}

func (l *Ledger) notes(p *process, shares []share, inSpace map[spaceKey][]share, whyNoEstimate string) []string {
	notes := append(p.notes(p.hasLibrary("libcuda.")), p.sleepNotes()...)
	if slices.ContainsFunc(shares, func(s share) bool { return s.verdict.part == partKVPool }) {
		notes = append(notes, "its KV cache is preallocated to fill a fixed budget, so smaller weights would enlarge it and free nothing")
	}
	if whyNoEstimate != "" {
		notes = append(notes, whyNoEstimate)
	}
	if _, unknown := inSpace[spaceKey{event.DeviceMemory, unknownIndex}]; unknown {
		notes = append(notes, "cuda:? is memory whose device neither its calls, a census nor NVML could show")
	}
	if l.orderUncertain(p) && p.holdsOnDevice() {
		notes = append(notes, "the GPUs differ, so CUDA's order was matched to NVML's by size; CUDA_DEVICE_ORDER=PCI_BUS_ID makes it certain")
	}
	return notes
}

func (l *Ledger) idleTime(p *process, which int) time.Duration {
	if p.idleSince == nil {
		return 0
	}
	return max(l.timeOf(which, p)-*p.idleSince, 0)
}

// Describe is the present Report's entry for one live process, or an empty one.
func (l *Ledger) Describe(pid int) Process {
	p := l.live[pid]
	if p == nil {
		return Process{PID: pid}
	}
	described := l.describe(p, present, Summary)
	described.origin = nil
	return described
}
