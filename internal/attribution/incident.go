package attribution

import (
	"strconv"

	"github.com/llmtrace/llmtrace/internal/event"
)

// The kinds of incident.
const (
	// Refusal is a call that failed for lack of memory, and Kill the work of the kernel's out-of-memory killer.
	Refusal = "oom"
	Kill    = "oom_kill"
	Crash   = "crash"
	Xid     = "xid"
)

// IncidentOf tells whether an event is one to be woken for. kind is empty if it is not.
func IncidentOf(e event.Event) (kind, detail string) {
	switch body := e.Body.(type) {
	case *event.Call:
		if ranOutOfMemory(body) {
			return Refusal, body.Name
		}
	case *event.Exit:
		if body.OOMKilled {
			return Kill, ""
		} else if name := crashSignals[body.Signal]; name != "" {
			return Crash, name
		}
	case *event.DeviceError:
		return Xid, "Xid " + strconv.Itoa(body.Xid) + " on " + spaceKey{event.DeviceMemory, body.Device}.String()
	}
	return "", ""
}
