package event

import "time"

// Process announces a process before any other event about it. A second Process for a live PID
// is an exec: the old image's memory is gone.
type Process struct {
	Parent int
	// Command is the argument list with prompts and secrets taken out.
	Command    []string
	Executable string
	User       string
	// Preexisting is set when the process ran before it was watched.
	Preexisting bool
	// Forked is set while the process is a copy of its parent, whose bookkeeping it shares.
	Forked bool
}

// Setup is what a process has loaded and how it is configured. It replaces the previous Setup.
type Setup struct {
	// Libraries are the paths of the mapped libraries that bear on inference.
	Libraries []string
	// Environment holds only variables from a fixed list that steer devices and allocators.
	Environment map[string]string
}

// Models lists the model files that a process uses. It replaces the previous Models.
type Models struct {
	Files []Model
}

// Role is what a model file is used as.
type Role string

// The roles.
const (
	MainModel  Role = "model"
	DraftModel Role = "draft model"
	Adapter    Role = "adapter"
	Projector  Role = "projector"
)

// Model describes a model file, from its header.
type Model struct {
	Path string
	// Evidence lists what ties the file to the process, from the constants below.
	Evidence []string
	Role     Role
	// Source says what was read, if not one file's header.
	Source string `cbor:",omitempty"`
	Name   string
	// Alias is the name that the serving engine knows the file by, and AliasSource its origin.
	Alias, AliasSource string
	Architecture       string
	Quantization       string
	Parameters         uint64
	TrainedContext     int
	// LayerBytes holds the size of each repeating layer, and the other two what is before and after.
	LayerBytes              []uint64
	InputBytes, OutputBytes uint64
	// KeyWidth and ValueWidth count the elements that one layer caches for one token. They are 0
	// where layers differ or the cache does not grow evenly with the context.
	KeyWidth, ValueWidth uint64
	// Blueprint is nil where the headers were not read.
	Blueprint *Blueprint `cbor:",omitempty"`
}

// What can tie a model file to a process.
const (
	OnCommandLine   = "command line"
	MappedFile      = "mapped"
	OpenFile        = "open"
	MappedEarlier   = "mapped earlier"
	TensorsInMemory = "tensors in memory"
	NamedInMemory   = "named in memory"
)

// Claim is what a serving engine says that the process holds.
type Claim struct {
	Source      string
	Bytes       uint64
	DeviceBytes uint64
}

// Activity says that a process has come to rest, or is at work again.
type Activity struct {
	Idle bool
	// For is how long it had been so when this was noticed.
	For time.Duration
}

func (*Activity) body() {}

// Exit ends a process.
type Exit struct {
	// Code is the exit status, 128 plus Signal, or -1 if the process was only found to be gone.
	Code int
	// Signal is the number of the signal that ended it, or 0.
	Signal int
	// OOMKilled is set when the kernel's out-of-memory killer chose it.
	OOMKilled bool
}
