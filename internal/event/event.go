// Package event is the vocabulary that the tracer, recordings and attribution share.
//
// Events carry evidence (a stack, a tensor's name, a buffer's usage) and never a verdict, so
// that a better classifier improves old recordings. Recordings store bodies by type name and
// field name, and enumerations by value: add to them, but never rename or renumber.
package event

import "time"

// Event is one observation. A stream is in causal order, and its times never decrease.
type Event struct {
	// Time counts from the start of the trace.
	Time time.Duration
	// PID is the process concerned, in llmtrace's PID namespace, or 0 for the whole machine.
	PID  int
	Body Body
}

// Body is a pointer to one of the types in Bodies. It is not modified once emitted.
type Body interface{ body() }

// Bodies returns an empty value of every kind of Body.
func Bodies() []Body {
	return []Body{
		&Start{}, &Stop{}, &Lost{}, &Gap{},
		&Process{}, &Setup{}, &Models{}, &Claim{}, &Activity{}, &Exit{},
		&Stack{}, &Call{}, &Census{}, &Sample{},
		&Container{}, &Served{}, &Footprint{}, &Checkpoint{}, &Profile{},
		&Step{}, &StepProbes{}, &EngineMetrics{}, &HostUsage{}, &Health{}, &DeviceError{}, &LateDevices{},
	}
}

// Start opens every stream.
type Start struct {
	Wall time.Time
	// Mode is the command that made the stream: "run", "attach", "serve", "inspect" or "ps".
	Mode string
	// Version is llmtrace's own.
	Version string
	Kernel  string
	// Driver is NVIDIA's driver version.
	Driver  string
	Devices []Device
	// NVMLProblem says why Devices is empty and no Sample will follow.
	NVMLProblem string
	// OtherDevices are those that are read without NVML.
	OtherDevices []Device
}

// Device is one GPU as its driver describes it.
type Device struct {
	// Index is NVML's, or counts from FirstHIP or FirstDRM.
	Index int
	Name  string
	UUID  string
	// Bytes is 0 where the device has no memory of its own.
	Bytes uint64
	// Source is where Bytes came from, if not NVML, and Problem why it is 0.
	Source, Problem string
	// Unified is set when the device works in the system's memory.
	Unified bool
}

// Stop closes a stream that ended in good order.
type Stop struct {
	// LastLook is how long the stream went on, for a last census and reading, after it was asked to end.
	LastLook time.Duration
}

// Lost counts calls of the process that were made but not delivered since the last Lost.
type Lost struct {
	Events uint64
}

// Gap says that some of a process's memory may have escaped both the probes and the census.
type Gap struct {
	Reason string
	// Momentary is set when every call from now on is seen.
	Momentary bool
}

func (*Start) body()   {}
func (*Stop) body()    {}
func (*Lost) body()    {}
func (*Gap) body()     {}
func (*Process) body() {}
func (*Setup) body()   {}
func (*Models) body()  {}
func (*Claim) body()   {}
func (*Exit) body()    {}
func (*Stack) body()   {}
func (*Call) body()    {}
func (*Census) body()  {}
func (*Sample) body()  {}
