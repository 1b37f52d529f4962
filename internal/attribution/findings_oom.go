package attribution

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// scene is the state of a space as a call failed in it.
type scene struct {
	held [ClassCount]int64
	// device is NVML's reading just after the failure, or until that comes the one before.
	device  *event.DeviceSample
	settled bool
}

func (l *Ledger) sceneOf(p *process, key spaceKey) scene {
	var s scene
	if held := p.spaces[key]; held != nil {
		s.held = held.bytes
	}
	s.read(key, l.devices.now)
	return s
}

func (s *scene) read(key spaceKey, devices []event.DeviceSample) {
	if i := slices.IndexFunc(devices, func(d event.DeviceSample) bool { return d.Index == key.index }); i >= 0 && key.memory == event.DeviceMemory {
		s.device = &devices[i]
	}
}

// completeScenes gives recent failures the reading that follows them, since a neighbour may have
// taken its memory after the one before.
func (l *Ledger) completeScenes() {
	const soon = time.Second
	for _, p := range l.processes {
		for _, f := range p.failures {
			if !f.scene.settled && l.now-f.time < soon {
				f.scene.read(f.space, l.devices.now)
			}
			f.scene.settled = true
		}
	}
}

// outOfMemory gives the latest few refusals. The process's failures list them all.
func (d *diagnosis) outOfMemory() {
	const most = 3
	refusals := slices.DeleteFunc(slices.Clone(d.p.failures), func(f *failure) bool { return !f.outOfMemory() })
	slices.SortFunc(refusals, func(a, b *failure) int { return cmp.Compare(b.time, a.time) })
	// PyTorch raises its error after the driver has refused it, and says more than the driver does.
	refusals = slices.DeleteFunc(slices.Clone(refusals), func(f *failure) bool {
		return f.call.Shortage == nil && slices.ContainsFunc(refusals, func(raised *failure) bool {
			return raised.call.Shortage != nil && raised.call.Thread == f.call.Thread && raised.time >= f.time && raised.time-f.time < time.Second
		})
	})
	for _, f := range refusals[:min(len(refusals), most)] {
		d.add(d.refusal(f))
	}
}

func (d *diagnosis) refusal(f *failure) Finding {
	reported := f.report()
	asked, call := "a "+f.call.Name+" on", fmt.Sprintf("%s failed at %s", f.call.Name, seconds(f.time))
	// A context or a module is asked for with no size.
	if reported.Bytes > 0 {
		asked, call = size(reported.Bytes)+" in", fmt.Sprintf("%s, asking for %d bytes", call, reported.Bytes)
	}
	if f.count > 1 {
		call += fmt.Sprintf(", the last of %d failures there", f.count)
	}
	own := sum(&f.scene.held)
	finding := Finding{
		Kind: findingOOM, Space: reported.Space, Bytes: reported.Bytes, Frames: reported.Frames, Recovered: d.recoveredFrom(f),
		Message:  fmt.Sprintf("%s was refused %s %s at %s", d.p.name(), asked, reported.Space, reported.Label),
		Evidence: []string{call, fmt.Sprintf("it was seen to hold %s there: %s", size(own), cmp.Or(listClasses(f.scene.held), "nothing"))},
	}
	if f.space.memory == event.DeviceMemory {
		d.nameNeighbours(&finding, f, own)
	} else {
		// The usual remedy, fewer layers on the GPU, would put more on the host.
		finding.Remedy = remedyFor(hostShortage, d.p.runtime().Name)
	}
	finding.Evidence = append(finding.Evidence, slackVerdict(reported, f.scene.held[Slack]))
	if finding.Recovered {
		finding.Message += "; it recovered"
	}
	return finding
}

// recoveredFrom holds if the process has been given memory since, and did not soon die.
func (d *diagnosis) recoveredFrom(f *failure) bool {
	const soon = 5 * time.Second
	if exit := d.p.exit; exit != nil && exit.Code != 0 && !askedToEnd(exit.Signal) && d.p.endedAt-f.time < soon {
		return false
	}
	s := d.p.spaces[f.space]
	return s != nil && s.lastGiven > f.change
}

func (d *diagnosis) nameNeighbours(finding *Finding, f *failure, own int64) {
	device, reader, problem := f.scene.device, "NVML", d.l.start.NVMLProblem
	if f.space.beyondNVML() {
		reader, problem = "the driver", ""
	}
	if device != nil {
		problem = device.Problem
	}
	if device == nil || problem != "" {
		finding.Evidence = append(finding.Evidence, "who else held the device is not known: "+cmp.Or(problem, reader+" listed no processes then"))
		return
	}
	others := slices.DeleteFunc(slices.Clone(device.Holders), func(h event.Holder) bool { return h.PID == d.p.pid })
	held := func(h event.Holder) int64 { return bytesOf(*cmp.Or(h.Bytes, new(uint64))) }
	slices.SortStableFunc(others, func(a, b event.Holder) int { return cmp.Compare(held(b), held(a)) })
	for i, h := range others {
		neighbour := fmt.Sprintf("%s %d", cmp.Or(h.Name, "process"), cmp.Or(h.PID, h.HostPID))
		amount := size(held(h))
		if h.Bytes == nil {
			amount = "an unknown amount"
		}
		finding.Evidence = append(finding.Evidence, neighbour+" held "+amount+", by "+reader)
		if i > 0 {
			continue
		}
		finding.Message += ", while " + neighbour + " held " + amount
		if held(h) > own {
			finding.Remedy = "have " + neighbour + " give its memory back, or move one of the two to another GPU with CUDA_VISIBLE_DEVICES"
		}
	}
	if device.Unread > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("any of %d processes that llmtrace may not read could have held some", device.Unread))
	} else if len(others) == 0 {
		finding.Evidence = append(finding.Evidence, "no other process held the device, by "+reader)
	}
	if capacity := d.l.capacity(f.space); capacity > 0 {
		finding.Evidence = append(finding.Evidence, "the device has "+size(capacity)+" in all")
	}
}

func slackVerdict(f Failure, slack int64) string {
	largest := ""
	if f.Shortage != nil {
		if slack = f.Shortage.Slack.Value(); f.Shortage.LargestFree.Bytes != nil {
			largest = "; its largest free block was " + size(f.Shortage.LargestFree.Value())
		}
	}
	switch {
	case slack == 0:
		return "no slack was seen that could have covered it"
	case f.Bytes == 0:
		return "it had " + size(slack) + " of slack, but the call does not say how much it needed" + largest
	case slack >= f.Bytes:
		return "its " + size(slack) + " of slack would have covered it, had it been in one piece" + largest
	}
	return "its " + size(slack) + " of slack would not have covered it" + largest
}
