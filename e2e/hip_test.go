//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

const hipDeclarations = `#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int hipMalloc(void **, size_t), hipHostMalloc(void **, size_t, unsigned), hipFree(void *), hipSetDevice(int);
int hipMallocPitch(void **, size_t *, size_t, size_t), hipMemcpy(void *, void *, size_t, int);
int hipMallocAsync(void **, size_t, void *), hipMallocFromPoolAsync(void **, size_t, void *, void *), hipDeviceReset(void);
int hipMemPoolCreate(void **, void *), hipDeviceGetDefaultMemPool(void **, int), hipDeviceGetMemPool(void **, int);
int hipStreamCreate(void **), hipStreamCreateWithFlags(void **, unsigned), hipStreamCreateWithPriority(void **, unsigned, int);
`

func onHIPStandIn(c commons, source string) string {
	library := c.copy(testbed.CompileC(c, "testdata/hip_standin.c", "-shared", "-fPIC", "-fno-ipa-icf"), "libamdhip64.so.5")
	return testbed.CompileC(c, hipDeclarations+source, library)
}

func TestHIPAllocations(t *testing.T) {
	program := onHIPStandIn(newCommons(t), `int main(void) {
		void *p; size_t pitch;
		hipMalloc(&p, 3 << 20);
		hipMalloc(&p, 64 << 20), hipFree(p);
		hipSetDevice(1), hipSetDevice(7);
		hipMallocPitch(&p, &pitch, 1000, 1024);
		hipHostMalloc(&p, 2 << 20, 0);
		return hipMalloc(&p, 1ul << 40) != 2;
	}`)
	p := holder(t, reportOn(t, record(t, []string{"HIP_VISIBLE_DEVICES=2,0"}, program), "--at", "end"))
	for space, bytes := range map[string]int64{"hip:2": 3 * mib, "hip:0": mib, "pinned": 2 * mib} {
		wantBytes(t, space, spaceOf(t, p, space).Total, bytes, attribution.Measured)
	}
	wantBytes(t, "the peak", spaceOf(t, p, "hip:2").Peak, 67*mib, attribution.Measured)
	f := p.Failures[0]
	wantSame(t, "the failure", fmt.Sprint(f.Call, " ", f.Space, " ", f.Error, " ", passesThrough(f.Frames, "main")), "hipMalloc hip:0 out of memory true")
}

func wantOnHIPDevices(t *testing.T, source string, first, second int64) *attribution.Process {
	t.Helper()
	p := holder(t, reportOn(t, record(t, nil, onHIPStandIn(newCommons(t), source)), "--at", "end"))
	wantBytes(t, "hip:0", spaceOf(t, p, "hip:0").Total, first, attribution.Measured)
	wantBytes(t, "hip:1", spaceOf(t, p, "hip:1").Total, second, attribution.Measured)
	return p
}

func TestHIPMemoryFromAPoolIsOnThePoolsDevice(t *testing.T) {
	wantOnHIPDevices(t, `int main(void) {
		void *p, *made, *usual, *current;
		int pinned_on_second_device[22] = {1, 0, 1, 1};
		return hipMemPoolCreate(&made, pinned_on_second_device) || hipMallocFromPoolAsync(&p, 1 << 20, made, 0) ||
			hipDeviceGetMemPool(&current, 1) || hipMallocFromPoolAsync(&p, 2 << 20, current, 0) ||
			hipSetDevice(1) || hipDeviceGetDefaultMemPool(&usual, 0) || hipMallocFromPoolAsync(&p, 4 << 20, usual, 0);
	}`, 4*mib, 3*mib)
}

func TestHIPMemoryFromAStreamIsOnTheStreamsDevice(t *testing.T) {
	wantOnHIPDevices(t, `int main(void) {
		void *p, *plain, *flagged, *urgent;
		return hipStreamCreate(&plain) || hipStreamCreateWithFlags(&flagged, 1) || hipStreamCreateWithPriority(&urgent, 1, -1) ||
			hipSetDevice(1) || hipMallocAsync(&p, 1 << 20, plain) || hipMallocAsync(&p, 2 << 20, flagged) ||
			hipMallocAsync(&p, 4 << 20, urgent) || hipMallocAsync(&p, 8 << 20, 0);
	}`, 7*mib, 8*mib)
}

func TestHIPDeviceResetFreesOnlyTheCurrentDevice(t *testing.T) {
	p := wantOnHIPDevices(t, `int main(void) {
		void *p;
		return hipMalloc(&p, 1 << 20) || hipSetDevice(1) || hipMalloc(&p, 8 << 20) || hipDeviceReset() || hipMalloc(&p, 2 << 20);
	}`, mib, 2*mib)
	wantBytes(t, "the peak", spaceOf(t, p, "hip:1").Peak, 8*mib, attribution.Measured)
}

func TestHIPsOwnKindOfCopyIsWithinTheDevice(t *testing.T) {
	program, recording := onHIPStandIn(newCommons(t), `int main(void) {
		enum { TO_DEVICE = 1, WITHOUT_COMPUTE_UNITS = 1024 };
		void *p;
		return hipMalloc(&p, 100) || hipMemcpy(p, &p, 8, TO_DEVICE) || hipMemcpy(p, p + 50, 30, WITHOUT_COMPUTE_UNITS);
	}`), newRecording(t)
	succeed(t, command(nil, "run", "--profile", "-o", recording, "--", program))
	copies := partsOf(holder(t, reportOn(t, recording)).Profile.Copies)
	wantSame(t, "the copies", fmt.Sprint(copies), "[device to device: 1 of 30 host to device: 1 of 8]")
}

func TestAFailingCallIntoTheRealHIPLibrary(t *testing.T) {
	// No GPU has this much, so it fails with one or without.
	program := testbed.CompileC(t, hipDeclarations+`int main(void) { void *p; printf("%d", hipMalloc(&p, 1ul << 50)); }`, "-l:libamdhip64.so.5")
	recording := newRecording(t)
	code := succeed(t, command(nil, "run", "-o", recording, "--", program)).stdout
	f := reportOn(t, recording, "--at", "end").Processes[0].Failures
	if len(f) != 1 || f[0].Call != "hipMalloc" || f[0].Bytes != 1<<50 || fmt.Sprint(f[0].Code) != code {
		t.Errorf("hipMalloc returned %s, and the failures are %s", code, dump(f))
	}
}

// The program lays out one buffer as ggml's CUDA backend does when it is built for HIP.
func TestPsOnAnAMDCard(t *testing.T) {
	c := newCommons(t)
	program := onHIPStandIn(c, `
		const char *type_name(void) { return "ROCm0"; }
		void method(void) { puts("GGML_ASSERT("); }
		void *type[12] = {type_name, method, method};
		struct context { int device; void *address; const char *name; char text[24]; };
		struct buffer { void *methods[9], *type; struct context *context; size_t size; int usage; } *volatile buffer;
		int main(void) {
			struct context *context = calloc(1, sizeof *context);
			hipMalloc(&context->address, 96 << 20), context->name = type_name();
			buffer = malloc(sizeof *buffer);
			*buffer = (struct buffer){{method, type_name, method, method, method}, type, context, 96 << 20, 2};
			puts("ready"), fflush(stdout), pause();
		}`)
	p := startMock(t, &testbed.Process{Argv: []string{program}})
	for name, content := range map[string]any{
		"card/uevent": "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0", "card/drm/renderD128/dev": "226:128", "drm/card0/dev": "226:0",
		"card/mem_info_vram_total": 1024 * mib, "card/mem_info_vram_used": 130 * mib, "card/mem_info_gtt_used": 7 * mib,
		"kfd/kfd/topology/nodes/1/gpu_id": 5, "kfd/kfd/topology/nodes/1/properties": "drm_render_minor 128",
		fmt.Sprintf("kfd/kfd/proc/%d/vram_5", p.Pid): 100 * mib,
	} {
		c.write("class/"+name, fmt.Sprintln(content))
	}
	if err := os.Symlink("../../card", filepath.Join(c.path, "class/drm/card0/device")); err != nil {
		t.Fatal(err)
	}

	r := listing(t, withMount(psOf(nil, p.Pid), c.path+"/class", "/sys/class"))
	memory := spaceOf(t, processOf(t, r, p.Pid), "hip:0")
	wantBytes(t, "workspace", memory.Classes[attribution.Workspace], 96*mib, attribution.Measured)
	wantBytes(t, "unexplained", memory.Unexplained, 4*mib, attribution.Measured)
	wantBytes(t, "in no process", *r.Hardware.Devices[0].Unaccounted, 30*mib, attribution.Measured)
	wantBytes(t, "spill", *r.Hardware.Devices[0].Spill, 7*mib, attribution.Measured)
}
