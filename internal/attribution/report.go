package attribution

import (
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Schema is the version of the JSON that Report marshals to.
const Schema = 1

// Report is the state of every watched process at one moment. All text in it that came from a
// target is untrusted.
type Report struct {
	Schema int `json:"schema"`
	// Mode is "run", "attach", "serve", "inspect" or "ps".
	Mode    string    `json:"mode"`
	Started time.Time `json:"started"`
	// Seconds is the length of the trace so far.
	Seconds    float64   `json:"seconds"`
	At         At        `json:"at"`
	LostEvents uint64    `json:"lost_events"`
	Hardware   Hardware  `json:"hardware"`
	Processes  []Process `json:"processes"`
	Findings   []Finding `json:"findings"`
	// Warnings concern the whole report, such as a recording that was cut short.
	Warnings []string `json:"warnings,omitempty"`
}

// At says which moment a report shows.
type At struct {
	// Name is "peak", "end", "oom" or "offset".
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Hardware describes the machine.
type Hardware struct {
	Kernel  string   `json:"kernel,omitempty"`
	Driver  string   `json:"driver,omitempty"`
	Devices []Device `json:"devices"`
	// Reason says why Devices is empty.
	Reason string `json:"reason,omitempty"`
	// Errors cover the trace so far.
	Errors []DeviceError `json:"errors,omitempty"`
}

// Device is one GPU.
type Device struct {
	Space    string `json:"space"`
	Name     string `json:"name"`
	Capacity Figure `json:"capacity"`
	Used     Figure `json:"used"`
	DeviceState
	// Health is set in a trace, once the device has been read.
	Health *DeviceHealth `json:"health,omitempty"`
}

// Process is one process's part of a report.
type Process struct {
	PID        int     `json:"pid"`
	Parent     int     `json:"parent"`
	Command    string  `json:"command"`
	Executable string  `json:"executable,omitempty"`
	User       string  `json:"user,omitempty"`
	Runtime    Runtime `json:"runtime"`
	// Model is nil when the process holds none that is known.
	Model *Model `json:"model"`
	// Memory lists devices first, then "pinned", then "host".
	Memory []Memory `json:"memory"`
	// Sites are sorted by live bytes, largest first.
	Sites    []Site    `json:"sites"`
	Failures []Failure `json:"failures"`
	// Claim is the engine's own account, to set beside Memory.
	Claim *Claim `json:"claim,omitempty"`
	// Exit is set once the process has ended, whichever moment is shown.
	Exit *Exit `json:"exit,omitempty"`
	// Notes say what could not be seen, and why.
	Notes []string `json:"notes,omitempty"`
	// IdleSeconds is how long it had been seen to use next to no processor time.
	IdleSeconds float64 `json:"idle_seconds,omitempty"`
	// Generation is nil for a process that is not known to generate, and Host outside a trace.
	Generation *Generation `json:"generation,omitempty"`
	Host       *HostUse    `json:"host,omitempty"`
	// Profile is set under --profile.
	Profile *Profile `json:"profile,omitempty"`

	// origin is set only while a report is being built.
	origin *process
	Surroundings
}

// Runtime identifies the inference software.
type Runtime struct {
	// Name is "unknown" for a program that is no known runtime.
	Name      string            `json:"name"`
	Source    string            `json:"source,omitempty"`
	Libraries []string          `json:"libraries,omitempty"`
	Settings  map[string]string `json:"settings,omitempty"`
}

// Model describes the main model of a process. A field that is unknown is absent.
type Model struct {
	Name           string `json:"name"`
	Path           string `json:"path"`
	Architecture   string `json:"architecture,omitempty"`
	Parameters     uint64 `json:"parameters,omitempty"`
	Quantization   string `json:"quantization,omitempty"`
	TrainedContext int    `json:"trained_context,omitempty"`
	// ContextLength counts the cache's tokens over all sequences.
	ContextLength int `json:"context_length,omitempty"`
	// Slots is the number of sequences that share ContextLength equally.
	Slots  int `json:"slots,omitempty"`
	Layers int `json:"layers,omitempty"`
	// LayersBySpace counts each layer in the space that holds most of its bytes.
	LayersBySpace   map[string]int `json:"layers_by_space,omitempty"`
	KVType          string         `json:"kv_type,omitempty"`
	KVBytesPerToken int64          `json:"kv_bytes_per_token,omitempty"`
	// Sources says where each field came from, or why it is absent, keyed by its JSON name.
	Sources map[string]string `json:"sources,omitempty"`
}

// Memory is what one process holds in one space.
type Memory struct {
	// Space is "cuda:N", "hip:N", "drm:N", "pinned" or "host". It is "cuda:?" while the device cannot be shown.
	Space          string  `json:"space"`
	Classes        Classes `json:"classes"`
	Total          Figure  `json:"total"`
	Peak           Figure  `json:"peak"`
	DriverReported Figure  `json:"driver_reported"`
	Unexplained    Figure  `json:"unexplained"`
	// Weights breaks the weights class down, where its tensors are known.
	Weights *Breakdown `json:"weights_breakdown,omitempty"`
	// WeightsMapped and WeightsResident are set in "host": how much of the weights is a mapped
	// file, and how much of all of them is in RAM.
	WeightsMapped   *Figure `json:"weights_mapped,omitempty"`
	WeightsResident *Figure `json:"weights_resident,omitempty"`
	Use
	// Timeline covers the trace so far, whichever moment is shown.
	Timeline []Point `json:"-"`
	// Ranges are the live ranges by address. They are filled only on request.
	Ranges []Range `json:"-"`
}

// Breakdown splits the same bytes three ways.
type Breakdown struct {
	ByLayer []Figure `json:"by_layer"`
	ByKind  []Figure `json:"by_kind"`
	ByType  []Figure `json:"by_type"`
}

// Point is one step of a timeline. A timeline has a bounded number of points, in time order.
type Point struct {
	Time time.Duration
	// Bytes is the state from Time until the next point.
	Bytes [ClassCount]int64
	// Highest is the state with the largest total between the previous point and this one.
	Highest [ClassCount]int64
}

// Range is one live allocation, or the part of one that has a class of its own.
type Range struct {
	Address uint64
	Bytes   int64
	Class   Class
	Part    string
	// Site indexes Process.Sites.
	Site int
}

// Site is the memory of one class that one call stack took in one space.
type Site struct {
	Space string `json:"space"`
	Class Class  `json:"class"`
	// Call is the traced function. It is empty for memory that only a census has seen.
	Call        string `json:"call,omitempty"`
	LiveBytes   int64  `json:"live_bytes"`
	Allocations int64  `json:"allocations"`
	Frees       int64  `json:"frees"`
	// Label names the site in a few words: its most telling frame, or why it has no frames.
	Label  string        `json:"label"`
	Frames []event.Frame `json:"frames"`
	// Truncated is set when the outermost frames are missing.
	Truncated bool `json:"truncated,omitempty"`
}

// Failure is a call that returned an error. Repeats from one stack are counted, not listed.
type Failure struct {
	Call  string `json:"call"`
	Bytes int64  `json:"bytes"`
	Code  int    `json:"code"`
	// Error is the code's name.
	Error   string        `json:"error"`
	Space   string        `json:"space"`
	Seconds float64       `json:"seconds"`
	Count   int64         `json:"count"`
	Label   string        `json:"label"`
	Frames  []event.Frame `json:"frames"`
	// Shortage is set on an out-of-memory error that PyTorch raised.
	Shortage *Shortage `json:"allocator,omitempty"`
}

// Claim is what a serving engine says that a process holds.
type Claim struct {
	Source      string `json:"source"`
	Bytes       int64  `json:"bytes"`
	DeviceBytes int64  `json:"device_bytes"`
}

// Exit is how a process ended.
type Exit struct {
	Seconds float64 `json:"seconds"`
	// Code is the exit status, 128 plus Signal, or -1 if it was not seen.
	Code      int  `json:"code"`
	Signal    int  `json:"signal,omitempty"`
	OOMKilled bool `json:"oom_killed,omitempty"`
}

// Finding is a diagnosis.
type Finding struct {
	Kind    string `json:"kind"`
	PID     int    `json:"pid"`
	Message string `json:"message"`
	// Space, Class and Bytes say where the memory concerned is and how much, where that is known.
	Space string `json:"space,omitempty"`
	Class string `json:"class,omitempty"`
	Bytes int64  `json:"bytes,omitempty"`
	// Recovered is set on a failure after which the process was given memory and ran on.
	Recovered bool `json:"recovered,omitempty"`
	// BytesPerSecond and SecondsLeft are set on growth. The second is projected from the first.
	BytesPerSecond int64    `json:"bytes_per_second,omitempty"`
	SecondsLeft    *float64 `json:"seconds_left,omitempty"`
	// Evidence lists the observations behind Message.
	Evidence []string      `json:"evidence,omitempty"`
	Remedy   string        `json:"remedy,omitempty"`
	Frames   []event.Frame `json:"frames"`
}

// Shortage is the state of PyTorch's allocator on one device as it raised an out-of-memory error.
type Shortage struct {
	Allocated   Figure `json:"allocated"`
	Slack       Figure `json:"slack"`
	LargestFree Figure `json:"largest_free_block"`
}
