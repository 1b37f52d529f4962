package attribution

import (
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Loaded is the evidence on a process's main model that a projection needs and a report leaves out.
type Loaded struct {
	File event.Model
	// Tensors are the model's weights as a census found them.
	Tensors []event.Tensor
	// Served is what the engine's API said, or nil.
	Served *event.Served
	OnGGML bool
	holder *process
}

// Flag returns the last value given to any of the flags, or else that of an environment variable.
func (m *Loaded) Flag(variable string, names ...string) string {
	return m.holder.flag(variable, names...)
}

// Switch reports whether any of the flags is on the command line.
func (m *Loaded) Switch(names ...string) bool { return m.holder.hasSwitch(names...) }

// Loaded returns the main model of a process at a moment, or nil.
func (l *Ledger) Loaded(when When, pid int) *Loaded {
	which, _, err := l.resolve(when)
	if err != nil {
		return nil
	}
	for _, p := range slices.Backward(l.processes) {
		if p.pid != pid || which != present && p.born > l.marks[which].change {
			continue
		}
		shares, runtime := sharesOf(l.blocksAt(p, which)), p.runtime()
		file := p.mainModel(shares, runtime)
		if file == nil {
			return nil
		}
		m := &Loaded{File: *file, Served: p.served, OnGGML: runtime.onGGML(), holder: p}
		eachRegion(shares, Weights, func(s share, region *event.Region) {
			// A storage's other tensors are views of the first, or tied to it.
			if s.verdict.part == partModel && region.Kind == event.Storage && len(region.Tensors) > 0 {
				m.Tensors = append(m.Tensors, region.Tensors[0])
			}
		})
		return m
	}
	return nil
}
