package attribution

import (
	"cmp"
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

// share is the part of a block that is in no tenant.
type share struct {
	*block
	own int64
}

func sharesOf(blocks []*block) []share {
	let := map[*block]int64{}
	for _, b := range blocks {
		if b.parent != nil {
			let[b.parent] += b.bytes
		}
	}
	shares := make([]share, len(blocks))
	for i, b := range blocks {
		shares[i] = share{b, b.bytes - let[b]}
	}
	return shares
}

func (l *Ledger) describe(p *process, which int, detail Detail) Process {
	shares := sharesOf(l.blocksAt(p, which))
	out := Process{
		PID: p.pid, Parent: p.Parent, Command: strings.Join(p.Command, " "), Executable: p.Executable, User: p.User,
		Runtime: p.runtime(), Memory: []Memory{}, Failures: []Failure{}, Exit: p.exit, Notes: p.notes(p.hasLibrary("libcuda.")),
	}
	out.Notes = append(out.Notes, p.sleepNotes()...)
	if slices.ContainsFunc(shares, func(s share) bool { return s.verdict.part == partKVPool }) {
		out.Notes = append(out.Notes, "its KV cache is preallocated to fill a fixed budget, so smaller weights would enlarge it and free nothing")
	}
	out.origin, out.IdleSeconds = p, l.idleTime(p, which).Seconds()
	model := p.mainModel(shares, out.Runtime)
	if model != nil {
		out.Model = describeModel(model, shares)
		out.Model.countSlots(p, shares)
	}
	var siteOf map[*account]int
	out.Sites, siteOf = l.sites(p, which, shares)

	inSpace := map[spaceKey][]share{}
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
	estimates, note := l.estimate(p, model, out.Runtime)
	if note != "" {
		out.Notes = append(out.Notes, note)
	}
	for key := range estimates {
		if _, present := inSpace[key]; !present {
			inSpace[key] = nil
		}
	}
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
		out.Claim = &Claim{Source: p.claim.Source, Bytes: int64(p.claim.Bytes), DeviceBytes: int64(p.claim.DeviceBytes)}
	}
	if _, unknown := inSpace[spaceKey{event.DeviceMemory, unknownIndex}]; unknown {
		out.Notes = append(out.Notes, "cuda:? is memory whose device neither its calls, a census nor NVML could show")
	}
	if l.orderUncertain(p) && p.holdsOnDevice() {
		out.Notes = append(out.Notes, "the GPUs differ, so CUDA's order was matched to NVML's by size; CUDA_DEVICE_ORDER=PCI_BUS_ID makes it certain")
	}
	l.surround(p, which, &out)
	out.Generation, out.Host = l.generation(p, &out), p.host.report()
	out.Profile = p.profile.report(l.timeOf(present, p))
	return out
}

func (l *Ledger) idleTime(p *process, which int) time.Duration {
	if p.idleSince == nil {
		return 0
	}
	return max(l.timeOf(which, p)-*p.idleSince, 0)
}

func spaceOrder(a, b spaceKey) int {
	return cmp.Or(cmp.Compare(a.memory, b.memory), cmp.Compare(uint(a.index), uint(b.index)))
}
