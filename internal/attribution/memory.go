package attribution

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

func (l *Ledger) memory(p *process, which int, key spaceKey, shares []share, estimates map[Class]Figure) Memory {
	s := p.spaces[key]
	if s == nil {
		s = &space{spaceKey: key}
	}
	m := Memory{Space: key.String(), Timeline: slices.Clone(s.timeline.points)}
	var amounts [ClassCount]map[*verdict]int64
	for _, share := range shares {
		if amounts[share.verdict.class] == nil {
			amounts[share.verdict.class] = map[*verdict]int64{}
		}
		amounts[share.verdict.class][share.verdict] += share.own
	}

	var total, traced int64
	totalBasis, totalSource := Measured, "the sum of the classes"
	for class := range ClassCount {
		f := classFigure(amounts[class])
		traced += f.Value()
		if estimate, made := estimates[class]; made && f.Value() == 0 {
			f, totalBasis = estimate, Inferred
		} else if reason := l.whyUnknown(p, key, class); reason != "" && f.Value() == 0 {
			f = unavailable(reason)
		}
		m.Classes[class] = l.doubted(p, f)
		total += f.Value()
	}
	if p.unseen(key.memory) != "" || slices.ContainsFunc(m.Classes[:], func(f Figure) bool { return f.Bytes == nil }) {
		totalSource = "the sum of the classes that are known"
	}
	if key.memory == event.HostMemory {
		totalSource += "; the process's other host memory is not counted"
	}
	m.Total = l.doubted(p, figure(total, totalBasis, totalSource))
	m.Peak = l.doubted(p, figure(max(s.peak, total), totalBasis, "the largest total seen"))
	m.DriverReported, m.Unexplained = l.crossCheck(p, s, which, traced, m.Total)
	m.Weights = weightsBreakdown(shares)
	if key.memory == event.HostMemory && m.Classes[Weights].Value() > 0 && estimates == nil {
		m.WeightsMapped, m.WeightsResident = residence(shares)
	}
	return m
}

// whyUnknown says why a class in which nothing was seen cannot be called empty, or is itself empty.
func (l *Ledger) whyUnknown(p *process, key spaceKey, class Class) string {
	switch {
	case class != Driver:
		return p.unseen(key.memory)
	case key.memory != event.DeviceMemory:
		return ""
	case key.beyondNVML():
		return "it is told from the rest on NVIDIA's devices only, so it is in unexplained"
	case l.start.NVMLProblem != "":
		return "it shows only in NVML, and " + l.start.NVMLProblem
	case p.blind != "":
		return p.blind + ", so its context is in unexplained"
	case p.spaces[key] == nil || !p.spaces[key].reading.now.remainderKnown:
		return "it shows only in NVML, which gave no figure between calls"
	}
	return ""
}

// doubted marks a figure that lost events or untraced calls may have made wrong.
func (l *Ledger) doubted(p *process, f Figure) Figure {
	lost := p.lost + l.lostAtLarge
	// A single look follows no calls, so it can miss none.
	untraced := len(p.gaps) > 0 && l.start.Mode != "inspect" && l.start.Mode != "ps"
	if lost == 0 && !untraced || f.Basis == Unavailable {
		return f
	}
	cause := fmt.Sprintf("%d events were lost", lost)
	if lost == 0 {
		cause = p.gaps[0]
	}
	f.Basis, f.Source = Inferred, fmt.Sprintf("may be wrong, since %s; %s", cause, f.Source)
	for i := range f.Parts {
		f.Parts[i] = l.doubted(p, f.Parts[i])
	}
	return f
}

// tally adds up bytes with their evidence.
type tally struct {
	bytes    int64
	inferred bool
	sources  map[string]int64
}

func (t *tally) add(v *verdict, bytes int64) {
	if t.sources == nil {
		t.sources = map[string]int64{}
	}
	t.bytes += bytes
	t.inferred = t.inferred || v.basis() == Inferred
	t.sources[v.source] += bytes
}

func (t *tally) figure(name string) Figure {
	const shown = 3
	sources := slices.SortedFunc(maps.Keys(t.sources), func(a, b string) int {
		return cmp.Or(cmp.Compare(t.sources[b], t.sources[a]), cmp.Compare(a, b))
	})
	if len(sources) > shown {
		sources = append(sources[:shown], fmt.Sprintf("and %d more", len(sources)-shown))
	}
	f := figure(t.bytes, Measured, strings.Join(sources, "; "))
	if f.Name = name; t.inferred {
		f.Basis = Inferred
	}
	return f
}

func classFigure(amounts map[*verdict]int64) Figure {
	var whole tally
	parts := map[string]*tally{}
	for v, bytes := range amounts {
		if bytes == 0 {
			continue
		}
		if parts[v.part] == nil {
			parts[v.part] = &tally{}
		}
		parts[v.part].add(v, bytes)
		whole.add(v, bytes)
	}
	if len(parts) == 0 {
		return figure(0, Measured, "no memory of this class was found")
	}
	f := whole.figure("")
	for name, part := range parts {
		f.Parts = append(f.Parts, part.figure(name))
	}
	slices.SortFunc(f.Parts, largestFirst)
	return f
}
