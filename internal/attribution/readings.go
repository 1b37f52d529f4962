package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// reading is NVML's figure for one process on one device, beside the ledger's at that time.
type reading struct {
	listed          bool
	reported, total int64
	time            time.Duration
	// busy is set if calls were under way.
	busy bool
	// problem says why there is no figure.
	problem string
	// source names where reported came from, if not from NVML.
	source string
	// remainder is reported less total and the expected rounding, at the last quiet reading.
	remainder      int64
	remainderKnown bool
	// quietReported is reported at the last quiet reading.
	quietReported int64
}

func (l *Ledger) sample(s *event.Sample) {
	*l.devices.edit(l) = slices.Concat(s.Devices, s.Others)
	// In a PID namespace NVML names processes that llmtrace cannot see, and any may be ours.
	strangers := slices.ContainsFunc(s.Devices, func(d event.DeviceSample) bool {
		return d.Problem != "" || slices.ContainsFunc(d.Holders, func(h event.Holder) bool { return h.Name == "" && h.Match != event.ByKernel })
	})
	for _, p := range l.processes {
		if p.ended == 0 {
			l.readNVML(p, s, slices.Contains(s.Busy, p.pid), strangers)
			l.readOthers(p, s, slices.Contains(s.Busy, p.pid))
		}
	}
}

// listing is what a sample says of one process, by device index.
type listing struct {
	// grown is what reported has gained since the last quiet reading.
	reported, grown map[int]int64
	problems        map[int]string
}

func (p *process) listingIn(sample *event.Sample, strangers bool) listing {
	found := listing{map[int]int64{}, map[int]int64{}, map[int]string{}}
	for _, device := range sample.Devices {
		key := spaceKey{event.DeviceMemory, device.Index}
		switch holder := holderOf(&device, p.pid); {
		case holder != nil && holder.Bytes != nil:
			found.reported[device.Index] = bytesOf(*holder.Bytes)
			if gain := found.reported[device.Index] - p.space(key).reading.now.quietReported; gain > 0 {
				found.grown[device.Index] = gain
			}
		case holder != nil:
			// The space is made so that the report can give the reason.
			p.space(key)
			found.problems[device.Index] = cmp.Or(holder.Problem, "NVML gives no figure for a process here, as on WSL2 and with unified memory")
		case strangers:
			found.problems[device.Index] = cmp.Or(device.Problem, "NVML does not list this PID, and lists others from outside llmtrace's PID namespace")
		}
	}
	return found
}

// readNVML enters NVML's figures for a process. A reading is quiet if the process made no traced
// call during it, and only a quiet one can correct a device or show the driver's own memory.
func (l *Ledger) readNVML(p *process, sample *event.Sample, busy, strangers bool) {
	found := p.listingIn(sample, strangers)
	if !busy && len(found.problems) == 0 {
		l.correctPlaces(p, found.reported, found.grown)
		if len(found.reported) == 0 && len(p.gaps) == 0 && !p.mayUseOthers(sample) && !p.holdsOnDevice() {
			p.noteEmptyDevices()
		}
	}
	for _, device := range sample.Devices {
		if s := p.spaces[spaceKey{event.DeviceMemory, device.Index}]; s != nil {
			l.readSpace(p, s, found, device.Used, busy)
		}
	}
	if !busy {
		p.making, p.unmaking, p.wasRead = nil, nil, len(found.problems) == 0
	}
}

func (l *Ledger) readSpace(p *process, s *space, found listing, deviceUsed *uint64, busy bool) {
	bytes, listed := found.reported[s.index]
	r := s.reading.now
	switch {
	case found.problems[s.index] != "":
		r = reading{problem: found.problems[s.index]}
	case !listed && s.total() != 0 && r.listed:
		// The process is exiting, and its last reading stands.
		return
	case !listed && s.total() != 0:
		r = reading{problem: "NVML does not list this process on this device"}
	case busy && l.now-r.time < time.Second && r.listed:
		return
	case busy:
		r.listed, r.reported, r.total, r.time, r.busy, r.problem = true, bytes, s.total(), l.now, true, ""
	default:
		r = l.reconcile(p, s, bytes)
		s.remainder.set(l.now, r.remainder)
	}
	if listed && deviceUsed != nil {
		s.deviceUsed = bytesOf(*deviceUsed)
	}
	*s.reading.edit(l) = r
}

// reconcile makes a quiet reading.
func (l *Ledger) reconcile(p *process, s *space, reported int64) reading {
	last := s.reading.now
	// Until a device lists a process it holds nothing there, so its remainder starts from 0.
	if last.remainderKnown || last.problem == "" && (p.wasRead || !p.Preexisting) || p.blind == "" {
		l.attributeGrowth(p, s, reported-s.total()-s.rounding-last.remainder)
	}
	return reading{
		listed: true, reported: reported, total: s.total(), time: l.now,
		remainder: reported - s.total() - s.rounding, remainderKnown: true, quietReported: reported,
	}
}

func (p *process) holdsOnDevice() bool {
	return slices.ContainsFunc(p.ordered, func(at *place) bool { return at.memory == event.DeviceMemory && at.total != 0 })
}

func holderOf(device *event.DeviceSample, pid int) *event.Holder {
	if i := slices.IndexFunc(device.Holders, func(h event.Holder) bool { return h.PID == pid }); i >= 0 {
		return &device.Holders[i]
	}
	return nil
}
