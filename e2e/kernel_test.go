//go:build linux

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

var kernelImage = flag.String("kernel", "", "a vmlinuz to boot in place of Debian's")

// listPythonFiles prints the files that the Python workload's imports need.
const listPythonFiles = `
import collections.abc, ctypes, json, os, sys, threading, traceback, ast, unicodedata
for module in list(sys.modules.values()):
    for path in getattr(module, "__file__", None), getattr(module, "__cached__", None):
        if path and os.path.exists(path): print(path)`

func guestWithWorkloads(t *testing.T) guest {
	t.Helper()
	g, machine := newGuest(t), testbed.StandIn(t, testbed.StandInOptions{})
	g.add(t, "testdata/guest_init", "/init")
	g.add(t, testbed.Model(t, "llama"), "/model.gguf")
	g.add(t, testbed.WorkloadPath(t, "python_stacks.py"), "/python_stacks.py")
	for path, source := range map[string]string{
		"/bin/llmtrace":              llmtrace,
		"/bin/every_call":            compile(t, "every_call.c"),
		"/bin/threads":               compile(t, "threads.c"),
		"/bin/maps":                  compile(t, mapsTwice),
		"/bin/family":                compile(t, family),
		"/bin/work":                  compile(t, everyKindOfWork),
		"/bin/llama_steps":           compile(t, "../../e2e/testdata/llama_steps.c"),
		"/usr/bin/python3":           "/usr/bin/python3",
		"/standin/libcuda.so.1":      machine.LibDir + "/libcuda.so.1",
		"/standin/libnvidia-ml.so.1": machine.NVMLDir + "/libnvidia-ml.so.1",
	} {
		g.addProgram(t, source, path)
	}
	g.add(t, machine.LibDir+"/libcudart.so.12", "/standin/libcudart.so.12")
	for path := range strings.FieldsSeq(succeed(t, exec.Command("/usr/bin/python3", "-S", "-c", listPythonFiles)).stdout) {
		if filepath.Ext(path) == ".so" {
			g.addProgram(t, path, path)
		} else {
			g.add(t, path, path)
		}
	}
	return g
}

func TestOnDebiansKernel(t *testing.T) {
	g := guestWithWorkloads(t)
	if *kernelImage != "" {
		wantGuestResults(t, g.boot(t, *kernelImage))
		return
	}
	for version, classic := range map[string]bool{"6.1": true, "6.12": false} {
		t.Run(version, func(t *testing.T) {
			doctor := wantGuestResults(t, g.boot(t, testbed.Kernel(t, version)))
			if !strings.Contains(doctor, "Linux "+version+".") || strings.Contains(doctor, "without uprobe_multi") != classic {
				t.Errorf("doctor says:\n%s", doctor)
			}
		})
	}
}

// wantGuestResults checks what guest_init recorded, and returns what doctor said there.
func wantGuestResults(t *testing.T, results string) (doctor string) {
	read := func(t *testing.T, name string) string {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(results, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	atEnd := func(t *testing.T, name string) *attribution.Report {
		t.Helper()
		return reportOn(t, filepath.Join(results, name+".llmtrace"), "--at", "end")
	}

	doctor = read(t, "doctor.out")
	t.Run("the probes load", func(t *testing.T) {
		if !strings.Contains(doctor, "loads the probes") {
			t.Errorf("doctor says:\n%s", doctor)
		}
	})
	t.Run("every call is counted under its caller", func(t *testing.T) {
		var pitch int64
		if _, err := fmt.Sscanf(read(t, "every_call.out"), "pitch %d", &pitch); err != nil {
			t.Fatal(err)
		}
		wantEveryCall(t, holder(t, atEnd(t, "every_call")), pitch)
	})
	t.Run("children are held and followed", func(t *testing.T) { wantFamily(t, atEnd(t, "family")) })
	t.Run("Python's frames are its own", func(t *testing.T) {
		var want map[int64][]event.Frame
		if err := json.Unmarshal([]byte(read(t, "python.out")), &want); err != nil || len(want) == 0 {
			t.Fatalf("%v in %s", err, read(t, "python.log"))
		}
		sites := holder(t, atEnd(t, "python")).Sites
		for bytes, frames := range want {
			if !slices.ContainsFunc(sites, func(s attribution.Site) bool {
				return s.LiveBytes == bytes && slices.Equal(pythonFrames(s.Frames), frames)
			}) {
				t.Errorf("no site has %d bytes from %s", bytes, dump(frames))
			}
		}
	})
	t.Run("an attach sees every thread", func(t *testing.T) {
		const threads, pairs = 4, 500
		report := atEnd(t, "threads")
		churned, kept := under(holder(t, report), "churn"), under(holder(t, report), "keep")
		if churned.Allocations != threads*pairs || churned.Frees != threads*pairs || kept.LiveBytes != threads*(threads+1)/2*1024 || report.LostEvents != 0 {
			t.Errorf("the report is %s", dump(report))
		}
		if status := read(t, "threads.status"); status != "0\n" {
			t.Errorf("after the detach the target exited with %s", status)
		}
	})
	t.Run("an attach sees where a model is mapped", func(t *testing.T) {
		wantSame(t, "the bytes mapped", under(holder(t, atEnd(t, "maps")), "map_model").LiveBytes, 2*mappedBytes)
	})
	t.Run("the profile counts every call once", func(t *testing.T) {
		profile := holder(t, atEnd(t, "work")).Profile
		if profile == nil {
			t.Fatalf("there is no profile: %s", read(t, "work.log"))
		}
		got := slices.Concat(partsOf(profile.Kernels), partsOf(profile.Graphs), partsOf(profile.Copies), partsOf(profile.Waits))
		want := []string{
			"a kernel of library_call: 3", "rms_norm: 6", "scale<float, 4>: 20", "softmax: 3", "triton_poi_fused_add_0: 7",
			"cuGraphLaunch: 3",
			"device to device: 1 of 33", "device to host: 2 of 100", "direction left to the driver: 1 of 5", "host to device: 3 of 1200",
			"cuStreamSynchronize: 1", "cudaStreamSynchronize: 2",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
	t.Run("steps give their tokens", func(t *testing.T) {
		report := atEnd(t, "steps")
		wantCounts(t, generationOf(t, report, holder(t, report).PID), testbed.Timings{Requests: 1, Prompt: 10, Generated: 5})
	})
	return doctor
}
