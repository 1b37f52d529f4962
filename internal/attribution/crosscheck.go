package attribution

import (
	"fmt"

	"github.com/llmtrace/llmtrace/internal/event"
)

// crossCheck sets NVML's figure beside the total. A reading from when the total was another would
// make a remainder out of nothing, so it is given only as a reason.
func (l *Ledger) crossCheck(p *process, s *space, which int, traced int64, total Figure) (reported, unexplained Figure) {
	if s.beyondNVML() {
		return l.crossCheckOther(p, s, which, traced, total)
	}
	r := s.reading.at(l, which)
	var problem string
	switch {
	case s.memory != event.DeviceMemory:
		problem = "NVML reports on device memory only"
	case l.start.NVMLProblem != "":
		problem = l.start.NVMLProblem
	case s.index == unknownIndex:
		problem = "the device is not known"
	case r.problem != "":
		problem = r.problem
	case !r.listed:
		problem = "NVML was not read while the process held this"
	case r.total != traced:
		problem = fmt.Sprintf("NVML was not read at this total; at %.3f s it gave %s, of which %s was unexplained",
			r.time.Seconds(), size(r.reported), size(r.reported-r.total))
	}
	if problem != "" {
		return unavailable(problem), unavailable(problem)
	}

	source := "NVML's figure less the total"
	switch {
	case r.busy:
		source += ", read while calls were under way"
	case p.blind == heldBefore:
		source += "; it includes the CUDA context and whatever else was taken unseen"
	case r.reported-r.total == s.rounding && s.rounding > 0:
		source += "; it equals the allocations' rounding up to 2 MiB"
	}
	return figure(r.reported, Measured, "NVML"), l.doubted(p, figure(r.reported-total.Value(), total.Basis, source))
}

// crossCheckOther is crossCheck for a device that NVML does not know.
func (l *Ledger) crossCheckOther(p *process, s *space, which int, traced int64, total Figure) (reported, unexplained Figure) {
	r := s.reading.at(l, which)
	problem := r.problem
	if problem == "" && !r.listed {
		problem = "no driver was read for this device while the process held this"
	} else if problem == "" && r.total != traced {
		problem = "the driver was not read at this total; it last gave " + size(r.reported)
	}
	if problem != "" {
		return unavailable(problem), unavailable(problem)
	}
	return figure(r.reported, Measured, r.source), l.doubted(p, figure(r.reported-total.Value(), total.Basis, "the driver's figure less the total"))
}
