//go:build linux

package tracer

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/dl"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/nvml"
)

// Checks tries what tracing needs. It changes nothing and starts no CUDA context.
func Checks() []Check {
	return []Check{checkKernel(CheckPrivileges() == nil), checkCapabilities(), checkDriver(), checkNVML()}
}

func checkCapabilities() Check {
	c := Check{Name: "privileges", Found: "may load eBPF programs"}
	limitations := Limitations()
	if checkRelease() != nil {
		limitations = append(limitations, "run needs CAP_KILL")
	}
	switch {
	case CheckPrivileges() != nil:
		c.Found, c.Required = "neither root nor CAP_BPF and CAP_PERFMON", true
		c.Remedy = "run llmtrace with sudo; in a container, add --privileged and --pid=host"
	case len(limitations) > 0:
		c.Found += ", but " + strings.Join(limitations, "; ")
		c.Remedy = "grant those that you need, or use sudo"
	}
	return c
}

func checkKernel(privileged bool) Check {
	c := Check{Name: "kernel", Found: "Linux " + kernelRelease(), Required: true}
	for _, need := range []struct{ path, lack, option string }{
		{"/sys/kernel/btf/vmlinux", "BTF", "CONFIG_DEBUG_INFO_BTF"},
		{"/sys/bus/event_source/devices/uprobe", "uprobes", "CONFIG_UPROBE_EVENTS"},
	} {
		if _, err := os.Stat(need.path); errors.Is(err, os.ErrNotExist) {
			c.Found += " has no " + need.lack
			c.Remedy = "boot a kernel built with " + need.option + ", as distributions' are; inspect works without"
			return c
		}
	}
	if !privileged {
		c.Found += " has BTF and uprobes; loading the probes was not tried"
		return c
	}
	probes, err := bpf.Load(bpf.Options{})
	if err == nil {
		err = probes.Close()
	}
	switch {
	case errors.Is(err, os.ErrPermission):
		c.Found, c.Remedy = c.Found+": "+err.Error(), "grant what it asks for, and check that lockdown is off; inspect works without"
	case err != nil:
		c.Found, c.Remedy = c.Found+": "+err.Error(), "use Linux 5.15 or later, with lockdown off; inspect works without"
	case returnProbesTripSeccomp():
		c.Found += " loads the probes, but a process under seccomp, as in Docker, cannot take return probes"
		c.Remedy, c.Required = "update the kernel; until then such a process is probed at its return instructions, and its report names any call that is left out", false
	case bpf.HaveUprobeMulti():
		c.Found += " loads the probes"
	default:
		c.Found += " loads the probes; without uprobe_multi they are slow to attach and detach"
	}
	return c
}

func checkDriver() Check {
	c := Check{Name: "driver", Found: "libcuda.so.1 loads"}
	library := dl.New("libcuda.so.1", dl.RTLD_LAZY)
	if err := library.Open(); err != nil {
		c.Found, c.Remedy = err.Error(), "install NVIDIA's driver; a target with its own copy, or on the CPU, is traced without"
	}
	return c
}

func checkNVML() Check {
	devices, err := nvml.Open().Wait(lookStartLimit)
	if err != nil {
		return Check{Name: "NVML", Found: err.Error(), Remedy: "make nvidia-smi work here; until then driver_reported and unexplained are unavailable"}
	}
	c := Check{Name: "NVML", Found: "driver " + devices.Driver}
	for _, device := range devices.Devices {
		c.Found += fmt.Sprintf("; cuda:%d %s", device.Index, device.Name)
	}
	return c
}
