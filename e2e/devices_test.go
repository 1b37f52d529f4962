//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

func TestGrowthAtContextModuleAndGraphCallsIsTheDrivers(t *testing.T) {
	program := compile(t, `
		int main(void) {
			CUmodule module;
			CUgraphExec kept, dropped;
			open_context(0);
			allocate(3 * MIB);
			settle();
			OK(cuModuleLoadData(&module, "image"));
			settle();
			OK(cuGraphInstantiateWithFlags(&kept, (CUgraph)&kept, 0));
			OK(cuGraphInstantiateWithFlags(&dropped, (CUgraph)&kept, 0));
			settle();
			OK(cuGraphExecDestroy(dropped));
			settle();
		}`)
	device := spaceOf(t, holder(t, reportOn(t, record(t, testbed.StandIn(t, testbed.StandInOptions{}).Env, program), "--at", "end")), "cuda:0")
	driver := device.Classes[attribution.Driver]
	wantBytes(t, "the context", partOf(driver, "context"), testbed.ContextBytes, attribution.Inferred)
	wantBytes(t, "the module", partOf(driver, "modules"), testbed.ModuleBytes, attribution.Inferred)
	wantBytes(t, "the graph", partOf(driver, "graphs"), testbed.GraphBytes, attribution.Inferred)
	wantBytes(t, "NVML's figure", device.DriverReported, testbed.ContextBytes+testbed.ModuleBytes+testbed.GraphBytes+4*mib, attribution.Measured)
	// The rounding coincided with the context, but is not renamed to make the sum close.
	wantBytes(t, "the remainder", device.Unexplained, mib, attribution.Measured)
}

func TestDevicesAreNumberedAsNVMLNumbersThem(t *testing.T) {
	program := compile(t, `
		int main(int count, char **arguments) {
			if (count > 1) setenv("CUDA_VISIBLE_DEVICES", arguments[1], 1);
			CUcontext first = open_context(0), second = open_context(1);
			allocate(20);
			OK(cuCtxPushCurrent_v2(first));
			allocate(10);
			OK(cuCtxPopCurrent_v2(&first));
			allocate(200);
			map_virtual(2 * MIB, 0);
			settle();
		}`)
	for name, argv := range map[string][]string{
		"from outside": {"env", "CUDA_VISIBLE_DEVICES=2,0", program},
		"from inside":  {program, "2,0"},
	} {
		t.Run(name, func(t *testing.T) {
			p := holder(t, reportOn(t, record(t, testbed.StandIn(t, testbed.StandInOptions{Devices: 3}).Env, argv...), "--at", "end"))
			wantBytes(t, "its first device", spaceOf(t, p, "cuda:2").Classes[attribution.Other], 10+2*mib, attribution.Measured)
			wantBytes(t, "its second device", spaceOf(t, p, "cuda:0").Classes[attribution.Other], 220, attribution.Measured)
			if len(p.Memory) != 2 {
				t.Errorf("the spaces are %s", dump(p.Memory))
			}
		})
	}
}

func TestAContextFromBeforeTheAttachIsNeverTakenForDeviceZero(t *testing.T) {
	program := compile(t, `
		int main(void) {
			open_context(0);
			open_context(1);
			allocate(32 * MIB);
			checkpoint("loaded");
			allocate(6 * MIB);
			checkpoint("grown");
		}`)
	for want, options := range map[string]testbed.StandInOptions{"cuda:1": {Devices: 2}, "cuda:?": {Devices: 2, NoNVML: true}} {
		t.Run(want, func(t *testing.T) {
			machine := testbed.StandIn(t, options)
			target := startAt(t, "loaded", machine.Env, program)
			attached := attach(t, machine.Env, target.Pid)
			advance(t, target, "grown")
			device := spaceOf(t, holder(t, attached.detach(t)), want)
			wantBytes(t, "the total", device.Total, 6*mib, attribution.Measured)
			if weights := device.Classes[attribution.Weights]; weights.Bytes != nil || !strings.Contains(weights.Reason, "before") {
				t.Errorf("what came before the attach is unknown, but weights are %s", dump(weights))
			}
			if !options.NoNVML {
				wantBytes(t, "the remainder", device.Unexplained, testbed.ContextBytes+32*mib, attribution.Measured)
			}
		})
	}
}

// wantAsNVMLHasIt checks a device that holds one context and nothing that is rounded.
func wantAsNVMLHasIt(t *testing.T, p *attribution.Process, space string, bytes int64) {
	t.Helper()
	device := spaceOf(t, p, space)
	wantBytes(t, "NVML's figure for "+space, device.DriverReported, testbed.ContextBytes+bytes, attribution.Measured)
	wantBytes(t, "the allocations on "+space, device.Classes[attribution.Other], bytes, attribution.Measured)
}

func TestMemoryFromAStreamIsOnTheStreamsDevice(t *testing.T) {
	program := compile(t, `
		int main(void) {
			CUstream first, second, brief;
			void *p;
			OK(cudaSetDevice(0) || cudaStreamCreateWithFlags(&first, 0) || cuStreamCreate(&brief, 0));
			settle();
			OK(cudaSetDevice(1) || cuStreamCreateWithPriority(&second, 0, 0));
			settle();
			OK(cudaMallocAsync(&p, 2 * MIB, first) || cuMemAllocAsync_ptsz((CUdeviceptr *)&p, 4 * MIB, brief));
			OK(cudaMallocAsync(&p, 8 * MIB, CU_STREAM_PER_THREAD));
			OK(cudaStreamDestroy(brief) || cuStreamCreate(&brief, 0) || cudaSetDevice(0));
			OK(cuMemAllocAsync((CUdeviceptr *)&p, 16 * MIB, second) || cudaMallocAsync(&p, 32 * MIB, brief));
			OK(cudaMallocAsync(&p, 64 * MIB, CU_STREAM_LEGACY));
			settle();
		}`)
	p := holder(t, reportOn(t, record(t, testbed.StandIn(t, testbed.StandInOptions{Devices: 2}).Env, program), "--at", "end"))
	wantAsNVMLHasIt(t, p, "cuda:0", (2+4+64)*mib)
	wantAsNVMLHasIt(t, p, "cuda:1", (8+16+32)*mib)
}

func TestAStreamFromBeforeTheAttachIsNeverTakenForTheThreads(t *testing.T) {
	program := compile(t, `
		int main(int count, char **arguments) {
			CUstream first, last;
			void *p;
			OK(cudaSetDevice(0) || cuStreamCreate(&first, 0) || cudaSetDevice(atoi(arguments[1])) || cuStreamCreate(&last, 0));
			checkpoint("loaded");
			OK(cudaSetDevice(0) || cudaMallocAsync(&p, 2 * MIB, last));
			settle();
			OK(cudaMallocAsync(&p, 4 * MIB, first));
			settle();
			checkpoint("grown");
		}`)
	for name, c := range map[string]struct {
		options testbed.StandInOptions
		last    string
		want    map[string]int64
	}{
		"one device":        {testbed.StandInOptions{}, "0", map[string]int64{"cuda:0": 6 * mib}},
		"one device of two": {testbed.StandInOptions{Devices: 2}, "0", map[string]int64{"cuda:0": 6 * mib}},
		"two devices":       {testbed.StandInOptions{Devices: 2}, "1", map[string]int64{"cuda:0": 4 * mib, "cuda:1": 2 * mib}},
		"two without NVML":  {testbed.StandInOptions{Devices: 2, NoNVML: true}, "1", map[string]int64{"cuda:?": 6 * mib}},
	} {
		t.Run(name, func(t *testing.T) {
			machine := testbed.StandIn(t, c.options)
			target := startAt(t, "loaded", machine.Env, program, c.last)
			attached := attach(t, machine.Env, target.Pid)
			advance(t, target, "grown")
			p := holder(t, attached.detach(t))
			for space, bytes := range c.want {
				wantBytes(t, space, spaceOf(t, p, space).Total, bytes, attribution.Measured)
			}
			if len(p.Memory) != len(c.want) {
				t.Errorf("the spaces are %s", dump(p.Memory))
			}
		})
	}
}

func TestABriefAllocationIsOnTheOneDeviceThatNVMLLists(t *testing.T) {
	env := testbed.StandIn(t, testbed.StandInOptions{Devices: 2}).Env
	target := startAt(t, "loaded", env, compile(t, `
		int main(void) {
			CUstream stream;
			CUdeviceptr brief;
			open_context(1);
			OK(cuStreamCreate(&stream, 0));
			checkpoint("loaded");
			allocate(4 * MIB);
			OK(cuMemAllocAsync(&brief, 2 * MIB, stream) || cuMemFreeAsync(brief, stream));
			checkpoint("end");
		}`))
	attached := attach(t, env, target.Pid)
	advance(t, target, "end")
	p := holder(t, attached.detach(t))
	wantBytes(t, "the peak", spaceOf(t, p, "cuda:1").Peak, 6*mib, attribution.Measured)
	wantSame(t, "the number of spaces", len(p.Memory), 1)
}
