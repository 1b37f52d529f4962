package top

import (
	"cmp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

// SortKeys are the orders that Arrangement.Sort may name. The first is the default.
var SortKeys = []string{"memory", "load", "weights", "kv", "pid", "name"}

// Arrangement chooses and orders the processes.
type Arrangement struct {
	Sort string
	// Filter keeps the processes in whose description all its words occur, in any case.
	Filter string
	// Tree puts each process under its parent, if that is listed too.
	Tree bool
}

// entry is a process in its place.
type entry struct {
	*attribution.Process
	depth int
}

// Apply returns the processes that are chosen, in order.
func (a Arrangement) Apply(processes []attribution.Process) []attribution.Process {
	chosen := []attribution.Process{}
	for _, e := range a.entries(processes) {
		chosen = append(chosen, *e.Process)
	}
	return chosen
}

func (a Arrangement) entries(processes []attribution.Process) []entry {
	var flat []entry
	listed := map[int]bool{}
	for i := range processes {
		if p := &processes[i]; a.matches(searchText(p)) {
			flat, listed[p.PID] = append(flat, entry{Process: p}), true
		}
	}
	slices.SortFunc(flat, func(x, y entry) int { return cmp.Or(a.compare(x.Process, y.Process), x.PID-y.PID) })
	if !a.Tree {
		return flat
	}
	var tree []entry
	placed := map[int]bool{}
	var place func(e entry)
	place = func(e entry) {
		tree, placed[e.PID] = append(tree, e), true
		for _, child := range flat {
			if child.Parent == e.PID && !placed[child.PID] {
				place(entry{child.Process, e.depth + 1})
			}
		}
	}
	// The second pass takes a cycle, which reused PIDs can make.
	for _, rootsOnly := range []bool{true, false} {
		for _, e := range flat {
			if !placed[e.PID] && (!rootsOnly || !listed[e.Parent]) {
				place(e)
			}
		}
	}
	return tree
}

func (a Arrangement) matches(text string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(a.Filter)), func(word string) bool { return !strings.Contains(text, word) })
}

func searchText(p *attribution.Process) string {
	words := []string{p.Label(p.PID), p.Command, p.User, summary(p)}
	for _, m := range p.Memory {
		words = append(words, m.Space)
	}
	return strings.Join(words, " ")
}

func (a Arrangement) compare(x, y *attribution.Process) int {
	largest := func(measure func(*attribution.Memory) float64) int {
		return cmp.Compare(sum(y, measure), sum(x, measure))
	}
	class := func(c attribution.Class) int {
		return largest(func(m *attribution.Memory) float64 { return float64(m.Classes[c].Value()) })
	}
	switch a.Sort {
	case "pid":
		return 0
	case "name":
		return cmp.Compare(display.Program(x), display.Program(y))
	case "load":
		return largest(loadOf)
	case "weights":
		return class(attribution.Weights)
	case "kv":
		return class(attribution.KVCache)
	}
	return cmp.Or(largest(deviceBytesOf), largest(bytesOf))
}

func sum(p *attribution.Process, measure func(*attribution.Memory) float64) (total float64) {
	for i := range p.Memory {
		total += measure(&p.Memory[i])
	}
	return total
}

func bytesOf(m *attribution.Memory) float64 { return float64(whole(m).Value()) }

func deviceBytesOf(m *attribution.Memory) float64 {
	if !attribution.IsDevice(m.Space) {
		return 0
	}
	return bytesOf(m)
}

func loadOf(m *attribution.Memory) float64 {
	if m.Load == nil {
		return 0
	}
	return m.Load.Or(0)
}
