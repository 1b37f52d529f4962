package attribution

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// deviceFindings concern no one process, and have a PID of 0.
func (l *Ledger) deviceFindings() (found []Finding) {
	add := func(kind, space, remedy, message string, evidence ...string) {
		found = append(found, Finding{Kind: kind, Space: space, Message: message, Evidence: evidence, Remedy: remedy, Frames: []event.Frame{}})
	}
	for _, e := range l.deviceErrors {
		evidence := fmt.Sprintf("NVML announced it %s, first at %.1f s; the kernel's log names the process", times(e.Count), e.Seconds)
		if e.Xid == 0 {
			add(findingECC, e.Space, faultInMemory, e.Space+" reported "+e.Meaning, evidence)
		} else {
			add(findingXid, e.Space, xidOf(e.Xid).remedy, fmt.Sprintf("%s reported Xid %d: %s", e.Space, e.Xid, e.Meaning), evidence)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(l.health)) {
		t, space := l.health[index], spaceKey{event.DeviceMemory, index}.String()
		if t.lostAt != nil {
			add(findingDeviceLost, space, faultInLink, fmt.Sprintf("%s is lost: the driver could not reach it at %s", space, seconds(*t.lostAt)))
		}
		// One late answer may be llmtrace's own doing, as when it was stopped.
		if t.latest.Hung || t.hungFor > 0 {
			add(findingDriverHung, space, "look for an Xid in the kernel's log; "+faultInDevice,
				fmt.Sprintf("NVML had stopped answering for %s at %s", space, seconds(*t.hungAt)), "calls and steps were traced all the same")
		}
		announced := slices.ContainsFunc(found, func(f Finding) bool { return f.Kind == findingECC && f.Space == space })
		if t.uncorrected != nil && *t.uncorrected > 0 && !announced {
			add(findingECC, space, faultInMemory, fmt.Sprintf("%s has had %.0f uncorrectable ECC errors since its driver was loaded", space, *t.uncorrected),
				fmt.Sprintf("%.0f of them came during the trace", max(*t.uncorrected-*t.firstUncorrected, 0)))
		}
		var reasons []string
		for i, reason := range throttleReasons {
			if reason.faulty && t.byReason[i] > 0 {
				reasons = append(reasons, reason.name+" for "+seconds(t.byReason[i]))
			}
		}
		if len(reasons) > 0 {
			add(findingThrottled, space, "check the device's cooling and power supply", space+" had its clock held down: "+strings.Join(reasons, ", "))
		}
	}
	return found
}

// failedCalls leaves out lack of memory, which has a finding of its own, and calls made as the driver shuts down.
func (d *diagnosis) failedCalls() {
	const most = 5
	failures := slices.DeleteFunc(slices.Clone(d.p.failures), func(f *failure) bool {
		return f.outOfMemory() || f.call.Op == event.MapFile || f.call.Code == codeDeinitialized
	})
	for _, f := range failures[:min(len(failures), most)] {
		failed := f.report()
		d.add(Finding{
			Kind: findingFailedCall, Frames: failed.Frames, Remedy: stickyRemedy(&f.call),
			Message:  fmt.Sprintf("%s failed in %s with %s, at %s", failed.Call, d.p.name(), failed.Error, failed.Label),
			Evidence: []string{fmt.Sprintf("it returned %d %s, last at %s", failed.Code, times(failed.Count), seconds(f.time))},
		})
	}
}

// decodeErrors are those of llama.h.
var decodeErrors = map[int]string{1: "the KV cache had no room for the batch", 2: "it was aborted", -1: "the batch was invalid"}

func (d *diagnosis) engineErrors() {
	if t := d.p.steps; t != nil {
		for _, code := range slices.Sorted(maps.Keys(t.failed)) {
			f := Finding{Kind: findingEngineError, Message: fmt.Sprintf("%s failed %s in %s", t.source, times(t.failed[code]), d.p.name())}
			if t.source == "llama_decode" {
				f.Message += ": " + cmp.Or(decodeErrors[code], "the computation failed")
				f.Evidence = []string{fmt.Sprint("it returned ", code)}
			}
			if code == 1 {
				f.Remedy = "raise --ctx-size or lower --parallel; the server retries with smaller batches, and then fails the requests"
			}
			d.add(f)
		}
	}
	if t := d.p.published; t != nil {
		if failed := t.counters[event.FailedRequests]; failed > 0 {
			d.add(Finding{Kind: findingEngineError, Message: fmt.Sprintf("%s says that %.0f requests ended in an error", d.p.name(), failed)})
		}
		if preempted := t.counters[event.Preemptions]; preempted > 0 {
			d.add(Finding{
				Kind: findingPreemption, Message: fmt.Sprintf("%s put running requests back %s for want of KV cache", d.p.name(), times(int64(preempted))),
				Evidence: []string{fmt.Sprintf("the fullest reading of the cache was %.0f%%", 100*t.peakShare)},
			})
		}
	}
}

// hostDelay looks only at the readings in which the process generated.
func (d *diagnosis) hostDelay() {
	const leastFaults = 500
	w := d.p.host.working
	add := func(remedy, format string, values ...any) {
		d.add(Finding{
			Kind: findingHostDelay, Remedy: remedy, Message: d.p.name() + fmt.Sprintf(format, values...),
			Evidence: []string{fmt.Sprintf("over the %s in which it generated, and used %s of processor time", seconds(w.over), seconds(w.processor))},
		})
	}
	// A throttled thread is counted as waiting too.
	if w.throttled >= max(time.Second/2, w.over/10) {
		add("raise its CPU limit, or run no more threads than the limit allows", " was held back by its cgroup's CPU limit for %s", seconds(w.throttled))
	} else if w.runQueue >= max(5*time.Second, w.processor/3) {
		add("give it cores of its own, or run fewer threads", " had threads waiting for a core for %s", seconds(w.runQueue))
	}
	if w.majorFaults >= leastFaults {
		add("keep the model in RAM: free memory, raise the limit, or lock the weights", " waited for the disk in %d major page faults", w.majorFaults)
	}
}
