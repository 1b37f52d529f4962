package attribution

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

var matchMarks = map[string]string{string(event.ByOrder): "*", string(event.ByGuess): "?"}

func (l *Ledger) hardware(which int) Hardware {
	h := Hardware{Kernel: l.start.Kernel, Driver: l.start.Driver, Devices: []Device{}, Errors: slices.Clone(l.deviceErrors)}
	samples := l.devices.at(l, which)
	for _, device := range slices.Concat(l.start.Devices, l.start.OtherDevices) {
		noTotal := unavailable(cmp.Or(device.Problem, "NVML gives no total for this device, as with unified memory"))
		d := Device{Space: spaceKey{event.DeviceMemory, device.Index}.String(), Name: device.Name, Capacity: noTotal, Used: noTotal}
		if device.Bytes > 0 {
			d.Capacity, d.Used = figure(bytesOf(device.Bytes), Measured, cmp.Or(device.Source, "NVML")), unavailable("the driver had not been read yet")
		}
		d.Unified = device.Unified
		if i := slices.IndexFunc(samples, func(s event.DeviceSample) bool { return s.Index == device.Index }); i >= 0 {
			d.describe(&samples[i])
		}
		if health := l.health[device.Index]; health != nil {
			health.describe(&d, l.deviceErrors)
		}
		h.Devices = append(h.Devices, d)
	}
	if len(h.Devices) == 0 {
		h.Reason = l.start.NVMLProblem
	}
	return h
}

func (d *Device) describe(s *event.DeviceSample) {
	d.Used = measured(s.Used, cmp.Or(s.Source, "NVML"), cmp.Or(s.UsedProblem, d.Used.Reason))
	d.Unaccounted = new(unaccounted(s, d.Used))
	if s.Spill != nil {
		d.Spill = new(measured(s.Spill, "the system memory that the driver has mapped for the card", ""))
	}
	for _, h := range s.Holders {
		memory := measured(h.Bytes, cmp.Or(h.Source, "NVML"), cmp.Or(h.Problem, "NVML gives no figure for a process here"))
		d.Holders = append(d.Holders, Holder{h.PID, h.Name, HostMatch{h.HostPID, string(h.Match)}, memory})
	}
	for _, part := range s.Instances {
		const hidden = "NVML does not give this instance's memory"
		d.Instances = append(d.Instances, Instance{part.Name, part.UUID, measured(part.Bytes, "NVML", hidden), measured(part.Used, "NVML", hidden)})
	}
	if s.Gauges != nil {
		d.Gauges = gaugesOf(s.Gauges)
	}
}

func gaugesOf(g *event.Gauges) *Gauges {
	return &Gauges{gaugeOf(g.LoadPercent), gaugeOf(g.Celsius), gaugeOf(g.Watts), gaugeOf(g.WattsLimit), gaugeOf(g.LinkGeneration), gaugeOf(g.LinkWidth)}
}

// unaccounted is a device's used memory less its holders', with what that may be.
func unaccounted(s *event.DeviceSample, used Figure) Figure {
	if used.Bytes == nil || s.Problem != "" {
		return unavailable(cmp.Or(used.Reason, s.Problem))
	}
	var held int64
	unmeasured := 0
	for _, h := range s.Holders {
		if h.Bytes == nil {
			unmeasured++
		} else {
			held += bytesOf(*h.Bytes)
		}
	}
	if s.Held != nil {
		if held = bytesOf(s.Held.Low); s.Held.High != s.Held.Low {
			return unavailable(fmt.Sprintf("between %s and %s: the kernel does not say which processes share a buffer",
				size(max(0, used.Value()-bytesOf(s.Held.High))), size(used.Value()-held)))
		}
	}
	rest := used.Value() - held
	var reasons []string
	if unmeasured > 0 {
		reasons = append(reasons, fmt.Sprintf("%d of its processes, for which the driver gives no figure", unmeasured))
	}
	if s.Unread > 0 {
		reasons = append(reasons, fmt.Sprintf("any of %d processes that only sudo can read", s.Unread))
	}
	reason := strings.Join(append(reasons, "the driver's own memory, or a process that it does not list here"), "; ")
	if rest < 0 {
		reason = "the processes' figures overlap, or changed during the reading"
	}
	f := figure(rest, Measured, reason)
	if s.Reserved != nil && *s.Reserved > 0 && bytesOf(*s.Reserved) <= rest {
		reserved := measured(s.Reserved, "NVML", "")
		others := figure(rest-reserved.Value(), Measured, reason)
		reserved.Name, others.Name = "reserved by the driver", "the rest"
		f.Parts, f.Source = []Figure{reserved, others}, "reserved by the driver"
		if others.Value() > 0 {
			f.Source = fmt.Sprintf("%s is reserved by the driver, and the rest is %s", size(reserved.Value()), reason)
		}
	}
	return f
}

func (l *Ledger) capacity(key spaceKey) int64 {
	for _, device := range slices.Concat(l.start.Devices, l.start.OtherDevices) {
		if key.memory == event.DeviceMemory && device.Index == key.index {
			return bytesOf(device.Bytes)
		}
	}
	return 0
}
