package attribution

import "strconv"

// DeviceState is what a reading of a device adds to its memory figures.
type DeviceState struct {
	// Unified is set when the device works in the system's memory.
	Unified bool `json:"unified,omitempty"`
	// Unaccounted is the used memory that no holder has. Its source or reason says what it may be.
	Unaccounted *Figure `json:"unaccounted,omitempty"`
	// Spill is the system memory that a discrete card uses besides its own.
	Spill     *Figure    `json:"spill,omitempty"`
	Holders   []Holder   `json:"holders,omitempty"`
	Instances []Instance `json:"mig_instances,omitempty"`
	// Gauges are the last reading. inspect takes none.
	*Gauges
}

// Gauges say how hard a device is working.
type Gauges struct {
	Load           Gauge `json:"load_percent"`
	Temperature    Gauge `json:"temperature_celsius"`
	Power          Gauge `json:"power_watts"`
	PowerLimit     Gauge `json:"power_limit_watts"`
	PCIeGeneration Gauge `json:"pcie_generation"`
	PCIeWidth      Gauge `json:"pcie_width"`
}

// Holder is a process that a driver lists, whether the report describes it or not.
type Holder struct {
	// PID is 0 for a process outside llmtrace's PID namespace.
	PID  int    `json:"pid,omitempty"`
	Name string `json:"name,omitempty"`
	HostMatch
	Memory Figure `json:"memory"`
}

// HostMatch ties a process to the host's PID for it, when llmtrace runs in a container.
type HostMatch struct {
	HostPID int `json:"host_pid,omitempty"`
	// Match is "kernel", which is exact, "creation order" or "guess".
	Match string `json:"host_pid_match,omitempty"`
}

// Label marks a PID that was matched by order with *, and by a guess with ?. A process that has no
// PID here is H: and the host's.
func (m HostMatch) Label(pid int) string {
	if pid == 0 {
		return "H:" + strconv.Itoa(m.HostPID)
	}
	return strconv.Itoa(pid) + matchMarks[m.Match]
}

// Instance is one part of a device that is split by MIG.
type Instance struct {
	Name     string `json:"name"`
	UUID     string `json:"uuid"`
	Capacity Figure `json:"capacity"`
	Used     Figure `json:"used"`
}

// Surroundings is what is known of a process besides its memory.
type Surroundings struct {
	HostMatch
	Container *Container `json:"container,omitempty"`
	// Engine is what the process's own API says that it serves.
	Engine *Engine `json:"engine,omitempty"`
	// ModelFiles lists every model file that is tied to the process, run or not.
	ModelFiles []ModelFile `json:"model_files,omitempty"`
	// Resident is all the RAM that the system counts against the process.
	Resident *Figure `json:"resident,omitempty"`
}

// Container says where a process runs. A field that is unknown is absent.
type Container struct {
	Runtime   string `json:"runtime"`
	ID        string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
	Image     string `json:"image,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"pod_uid,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	InnerPID  int    `json:"inner_pid,omitempty"`
}

// Engine is an engine's answer, or the reason why there is none.
type Engine struct {
	Engine         string `json:"name"`
	Source         string `json:"source,omitempty"`
	Name           string `json:"model,omitempty"`
	Path           string `json:"path,omitempty"`
	SequenceTokens int    `json:"sequence_tokens,omitempty"`
	Sequences      int    `json:"sequences,omitempty"`
	Problem        string `json:"reason,omitempty"`
}

// ModelFile is a model with the evidence that ties it to a process.
type ModelFile struct {
	Path string `json:"path"`
	Name string `json:"name,omitempty"`
	Role string `json:"role,omitempty"`
	// State is "running", or else "mapped", "open" or "named" for a file that is merely so.
	State    string   `json:"state"`
	Evidence []string `json:"evidence"`
}

// Use is what a driver says of one process on one device, besides the size.
type Use struct {
	// Load is that of the busiest engine.
	Load    *Gauge             `json:"load_percent,omitempty"`
	Engines map[string]float64 `json:"engine_percent,omitempty"`
	// Spill is what it keeps in system memory for a discrete card. It is in no class.
	Spill *Figure `json:"spill,omitempty"`
	// Shared is the part of the driver's figure that may be in another process's too.
	Shared   *Figure `json:"shared,omitempty"`
	Instance string  `json:"mig_instance,omitempty"`
}
