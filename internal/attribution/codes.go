package attribution

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

const (
	codeOutOfMemory      = 2
	codeDeinitialized    = 4
	codeUncorrectableECC = 214
)

// errorNames serves CUDA's driver API, its runtime API and HIP alike. Not all three have each code,
// but those that do mean the same by it.
var errorNames = map[int]string{
	1: "invalid value", 2: "out of memory", 3: "not initialized", 4: "deinitialized", 9: "invalid launch configuration",
	34: "stub library", 35: "insufficient driver", 46: "device unavailable", 100: "no device", 101: "invalid device",
	200: "invalid image", 201: "invalid context", 209: "no binary for the GPU", 214: "uncorrectable ECC error",
	304: "operating system call failed", 400: "invalid handle", 500: "not found",
	700: "illegal address", 701: "launch out of resources", 702: "launch timed out", 709: "context is destroyed",
	710: "device-side assert", 712: "host memory already registered", 713: "host memory not registered",
	714: "hardware stack error", 715: "illegal instruction", 716: "misaligned address", 717: "invalid address space",
	718: "invalid program counter", 719: "launch failed",
	800: "not permitted", 801: "not supported", 803: "driver mismatch", 900: "not supported during stream capture", 999: "unknown error",
}

// kernelFaults are what a call returns once a kernel, which ran asynchronously, has faulted.
var kernelFaults = []int{700, 702, 710, 714, 715, 716, 717, 718, 719}

func apiOf(c *event.Call) string {
	if strings.HasPrefix(c.Name, "hip") {
		return "HIP"
	}
	return "CUDA"
}

func ranOutOfMemory(c *event.Call) bool {
	const enomem = 12
	if c.Op == event.MapFile {
		return c.Code == enomem
	}
	return c.Code == codeOutOfMemory
}

func errorName(c *event.Call) string {
	switch {
	case ranOutOfMemory(c):
		return errorNames[codeOutOfMemory]
	case c.Op == event.MapFile:
		return fmt.Sprint("errno ", c.Code)
	}
	return cmp.Or(errorNames[c.Code], fmt.Sprint(apiOf(c), " error ", c.Code))
}

// stickyRemedy is the remedy for an error that is not the call's own doing, and empty for any other.
func stickyRemedy(c *event.Call) string {
	switch {
	case c.Code == codeUncorrectableECC:
		return faultInMemory
	case slices.Contains(kernelFaults, c.Code):
		return "an earlier kernel caused this, and every later call will fail; restart with " + apiOf(c) + "_LAUNCH_BLOCKING=1 to find it"
	}
	return ""
}
