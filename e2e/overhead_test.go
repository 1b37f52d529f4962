//go:build linux

package e2e

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/arch/x86/x86asm"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

// BenchmarkPair is the target's processor time for an allocation and its free. Each contender has a
// process of its own, and they take turns.
func BenchmarkPair(b *testing.B) {
	const pairs, blocks, roundsInBlock = 5_000, 8, 5
	program, machine := compile(b, "rounds.c"), testbed.StandIn(b, testbed.StandInOptions{})
	for _, name := range []string{"stand-in", "driver-575-succeeding", "driver-595-succeeding", "driver-575", "driver-595"} {
		b.Run(name, func(b *testing.B) {
			folder := machine.LibDir
			release, succeeding := strings.CutSuffix(name, "-succeeding")
			if name != "stand-in" {
				folder = testbed.RealDriver(b, release)
			}
			targets, costs, copies := map[string]*testbed.Process{}, map[string][]float64{}, map[string]string{}
			start := func(contender, driver string) {
				targets[contender] = startAt(b, "start", append(slices.Clone(machine.Env), "LD_PRELOAD="+driver), program, fmt.Sprint(pairs))
			}
			// Probes on one file share their costs, and bpftrace's fire in every process that maps it.
			for _, contender := range []string{"untraced", "floor", "three-probes", "llmtrace", "bpftrace", "bpftrace-three"} {
				copies[contender] = filepath.Join(b.TempDir(), "libcuda.so.1")
				succeed(b, exec.Command("cp", "-L", filepath.Join(folder, "libcuda.so.1"), copies[contender]))
				if succeeding {
					makeSucceed(b, copies[contender])
				}
				start(contender, copies[contender])
			}
			start("bystander", copies["llmtrace"])
			attachBpftrace(b, copies["bpftrace"], targets["bpftrace"].Pid, true)
			attachBpftrace(b, copies["bpftrace-three"], targets["bpftrace-three"].Pid, false)
			attachEmptyProbes(b, copies["floor"], targets["floor"].Pid, true)
			attachEmptyProbes(b, copies["three-probes"], targets["three-probes"].Pid, false)
			takeTurns := func(contenders ...string) {
				for range roundsInBlock {
					for _, contender := range contenders {
						advance(b, targets[contender], fmt.Sprintf("round %d:", len(costs[contender])+1))
						costs[contender] = append(costs[contender], float64(lastNumber(b, targets[contender].Log(b))))
					}
				}
			}

			for range blocks * b.N {
				takeTurns("untraced", "floor", "three-probes", "bpftrace", "bpftrace-three")
				attached := attach(b, machine.Env, targets["llmtrace"].Pid)
				takeTurns("llmtrace", "bystander")
				if r := attached.detach(b); r.LostEvents > 0 || !passesThrough(framesOfChurn(b, r), "main") {
					b.Errorf("llmtrace did not do the whole job: %s", dump(r))
				}
			}
			b.ReportMetric(0, "ns/op")
			for contender, each := range costs {
				b.ReportMetric(median(each), contender+"-ns")
			}
			for _, other := range []string{"floor", "three-probes", "bpftrace", "bpftrace-three"} {
				b.ReportMetric(median(costs["llmtrace"])/median(costs[other]), "x-"+other)
			}
		})
	}
}

// BenchmarkSystemCall is what the cheapest system call costs an untraced process while another is traced.
// The modes take turns, and the best batch of each counts.
func BenchmarkSystemCall(b *testing.B) {
	const rounds, batches, calls = 10, 100, 2_000
	program, env := compile(b, "rounds.c"), oneGPU(b)
	target, costs := startAt(b, "start", env, program, "1"), map[string][]float64{}
	measure := func(mode string) {
		for range batches {
			began := time.Now()
			for range calls {
				os.Getppid()
			}
			costs[mode] = append(costs[mode], float64(time.Since(began))/calls)
		}
	}
	for range rounds * b.N {
		measure("untraced")
		attached := attach(b, env, target.Pid)
		measure("attach")
		attached.Stop(b)
		running := startAt(b, "start", env, llmtrace, "run", program, "1")
		measure("run")
		running.Stop(b)
	}
	b.ReportMetric(0, "ns/op")
	for mode, each := range costs {
		b.ReportMetric(slices.Min(each), mode+"-ns")
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// attachEmptyProbes probes the entry and return of an allocation and the entry of a free. Without
// its return a free that fails would be counted as done.
func attachEmptyProbes(b *testing.B, driver string, pid int, returnOfFree bool) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	keep := func(attached link.Link, err error) {
		must(err)
		b.Cleanup(func() { must(attached.Close()) })
	}
	spec := &ebpf.ProgramSpec{Type: ebpf.Kprobe, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}}
	if bpf.HaveUprobeMulti() {
		spec.AttachType = ebpf.AttachTraceUprobeMulti
	}
	empty, err := ebpf.NewProgram(spec)
	must(err)
	defer empty.Close()
	file, err := link.OpenExecutable(driver)
	must(err)
	for function, returns := range map[string]bool{"cuMemAlloc_v2": true, "cuMemFree_v2": returnOfFree} {
		place, _ := cheapestPlace(b, driver, function)
		multi, classic := &link.UprobeMultiOptions{Addresses: []uint64{place}, PID: uint32(pid)}, &link.UprobeOptions{Address: place, PID: pid}
		switch {
		case bpf.HaveUprobeMulti() && returns:
			keep(file.UretprobeMulti(nil, empty, multi))
			fallthrough
		case bpf.HaveUprobeMulti():
			keep(file.UprobeMulti(nil, empty, multi))
		case returns:
			keep(file.Uretprobe("", empty, classic))
			fallthrough
		default:
			keep(file.Uprobe("", empty, classic))
		}
	}
}

// cheapestPlace steps over the comparison with which driver 595 begins its functions. In these files
// a function's address is its offset. rest is the function's code from that place on.
func cheapestPlace(b *testing.B, driver, function string) (place uint64, rest []byte) {
	file, err := os.Open(driver)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	parsed, err := elf.NewFile(file)
	if err != nil {
		b.Fatal(err)
	}
	symbols, _ := parsed.DynamicSymbols()
	symbol := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == function })]
	text := make([]byte, symbol.Size)
	if _, err := file.ReadAt(text, int64(symbol.Value)); err != nil {
		b.Fatal(err)
	}
	if comparison := 10; bytes.HasPrefix(text, []byte{0x81, 0x3d}) {
		return symbol.Value + uint64(comparison), text[comparison:]
	}
	return symbol.Value, text
}

// makeSucceed rewrites a copy of a real driver, which fails every call for want of a device. Its two
// functions stay as they are up to the end of the probed instruction, and then report success.
func makeSucceed(b *testing.B, driver string) {
	const giveAddress, giveZero, popFrame, leave = "\x48\xc7\x07\x00\x10\x00\x00", "\x31\xc0", "\x5d", "\xc3"
	file, err := os.OpenFile(driver, os.O_WRONLY, 0)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	for function, body := range map[string]string{"cuMemAlloc_v2": giveAddress + giveZero, "cuMemFree_v2": giveZero} {
		place, rest := cheapestPlace(b, driver, function)
		probed, err := x86asm.Decode(rest, 64)
		if probed.Op == x86asm.PUSH {
			body += popFrame
		}
		body += strings.Repeat(leave, len(rest)-probed.Len-len(body))
		if _, writeErr := file.WriteAt([]byte(body), int64(place)+int64(probed.Len)); err != nil || writeErr != nil {
			b.Fatal(err, writeErr)
		}
	}
}

func attachBpftrace(b *testing.B, driver string, pid int, returnOfFree bool) {
	const allocations = `
		uprobe:%[1]s:cuMemAlloc_v2 { @result[tid] = arg0; @asked[tid] = arg1; }
		uretprobe:%[1]s:cuMemAlloc_v2 /@result[tid]/ {
			if (retval == 0) {
				$address = *uptr((uint64 *)@result[tid]);
				@bytes[$address] = @asked[tid]; @site[$address] = ustack; @live[ustack] = sum(@asked[tid]);
			} else { @failures[ustack, retval] = count(); }
			delete(@result[tid]); delete(@asked[tid]);
		}
		interval:s:1 { printf("attached\n"); }`
	frees := `uprobe:%[1]s:cuMemFree_v2 { @freed[@site[arg0]] = sum(@bytes[arg0]); delete(@bytes[arg0]); delete(@site[arg0]); }`
	if returnOfFree {
		frees = `
			uprobe:%[1]s:cuMemFree_v2 { @freeing[tid] = arg0; }
			uretprobe:%[1]s:cuMemFree_v2 /@freeing[tid]/ {
				$address = @freeing[tid];
				if (retval == 0) {
					@freed[@site[$address]] = sum(@bytes[$address]); delete(@bytes[$address]); delete(@site[$address]);
				} else { @failures[ustack, retval] = count(); }
				delete(@freeing[tid]);
			}`
	}
	bpftrace := &testbed.Process{Argv: []string{"bpftrace", "-B", "line", "-p", strconv.Itoa(pid), "-e", fmt.Sprintf(allocations+frees, driver)}}
	bpftrace.Start(b)
	bpftrace.WaitForLog(b, "attached\n")
}

// framesOfChurn returns the stack of rounds.c's allocations, whether they succeeded or not.
func framesOfChurn(t testing.TB, r *attribution.Report) []event.Frame {
	if failures := r.Processes[0].Failures; len(failures) > 0 {
		return failures[0].Frames
	}
	return under(holder(t, r), "churn").Frames
}
