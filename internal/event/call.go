package event

// Op is the effect that a call has on memory.
type Op uint8

// The comments name the fields of Call that each Op fills.
const (
	Allocate        Op = iota + 1 // Address, Bytes; Handle is the pool, if any
	Free                          // Address
	CreatePhysical                // Handle, Bytes
	MapPhysical                   // Handle, Address, Bytes
	UnmapPhysical                 // Address, Bytes
	RetainPhysical                // Handle
	ReleasePhysical               // Handle
	CreateContext                 // Handle
	DestroyContext                // Handle
	RetainPrimary                 // Handle
	ReleasePrimary                // Device
	ResetDevice                   // Device
	LoadModule                    // Handle
	UnloadModule                  // Handle
	CreateGraph                   // Handle
	DestroyGraph                  // Handle
	OpenPool                      // Handle, Device
	MapFile                       // Address, Bytes; Label is the path
	UnmapFile                     // Address, Bytes
	CreateBuffer                  // Address, Bytes; Label is ggml's buffer type
	FreeBuffer                    // Address
	TakeTensor                    // Address, Bytes; Shortage, if it failed
	ReturnTensor                  // Address
	DoWork                        // Bytes, of a copy; only a failed launch, copy or wait is a Call
)

// Memory is a kind of memory.
type Memory uint8

// The kinds of memory.
const (
	DeviceMemory Memory = iota + 1
	PinnedMemory
	HostMemory
)

// UnknownDevice stands for a CUDA ordinal that was not observed.
const UnknownDevice = -1

// Call is one call that takes or gives back memory.
//
// A call that gives memory back is reported on entry, because another thread may be handed the
// address before it returns. If it then fails, the same thread reports it again with its Code.
type Call struct {
	// Name has no version or stream suffix: "cuMemAlloc". It is empty for a file that was found mapped.
	Name   string
	Op     Op
	Memory Memory
	Thread int
	Stack  StackID
	// Code is the error that the call returned, or 0.
	Code    int
	Address uint64
	Bytes   uint64
	Handle  uint64
	// Context is the thread's current CUDA context, or 0 if it was not observed. For memory from a stream it
	// is the stream's context, or failing that a number that stands for it: its maker's thread, or its handle.
	Context uint64
	// Device is a CUDA ordinal as the process numbers them, or UnknownDevice.
	Device int
	Label  string
	// Shortage is set when PyTorch's caching allocator raises an out-of-memory error.
	Shortage *Shortage `cbor:",omitempty"`
}

// Shortage is the state of PyTorch's caching allocator on one device as it gives up.
type Shortage struct {
	Allocated, Reserved uint64
	// LargestFree is nil where the free blocks could not be read.
	LargestFree *uint64
}

// StackID names a Stack that came earlier in the stream. 0 is no stack.
type StackID uint32

// Stack defines a StackID.
type Stack struct {
	ID StackID
	// Frames run innermost first and begin at the caller of the traced function.
	Frames []Frame
	// Truncated is set when the outermost frames could not be recovered.
	Truncated bool
}

// Frame is one function on a stack.
type Frame struct {
	// Function is demangled. It is empty where no symbol covers the address.
	Function string `json:"function"`
	// File and Line are empty without debug information.
	File string `json:"file"`
	Line int    `json:"line"`
	// Module is the base name of the executable or library, or "python" for a Python frame.
	Module string `json:"module"`
	// Offset is the return address as Module's own file numbers it.
	Offset uint64 `json:"offset,omitempty"`
}

// PythonModule is the Module of a frame of Python code.
const PythonModule = "python"
