package attribution

import (
	"strings"
	"testing"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

func buffer(address, bytes uint64, usage event.Usage, tensors ...string) event.Region {
	region := event.Region{Kind: event.Buffer, Memory: event.DeviceMemory, Type: "CUDA0", Address: address, Bytes: bytes, Usage: usage}
	for _, name := range tensors {
		region.Tensors = append(region.Tensors, event.Tensor{Name: name, Type: "f16", Shape: []int64{64, 512}, Bytes: 64 * 512 * 2})
	}
	return region
}

func TestLaterEvidenceReclassifiesAnAllocationForItsWholeLife(t *testing.T) {
	s := newScript(event.Process{}, "GPU")
	stripped := s.stack("")
	s.allocate(stripped, 0x1000_0000, 8*mib)
	early := s.now
	s.allocate(stripped, 0x2000_0000, 50*mib)
	s.free(0x2000_0000)
	s.add(&event.Census{Reader: event.GGML, Regions: []event.Region{buffer(0x1000_0000, 8*mib, "", "cache_k_l0", "cache_v_l0")}})
	s.free(0x1000_0000)

	for _, when := range []When{Peak, {name: "offset", offset: early}} {
		p := s.report(t, when).Processes[0]
		wantFigure(t, when.name, p.Memory[0].Classes[KVCache], 8*mib, Measured)
		if site := p.Sites[len(p.Sites)-1]; site.Class != KVCache || site.Allocations != 1 || site.Frees != 0 {
			t.Errorf("%s: the site is %+v", when.name, site)
		}
		if first := p.Memory[0].Timeline[0]; first.Bytes[KVCache] != 8*mib || first.Bytes[Other] != 0 {
			t.Errorf("the timeline begins with %v", first.Bytes)
		}
	}
}

func TestACensusAndTheCallsCountNothingTwice(t *testing.T) {
	s := newScript(event.Process{Preexisting: true}, "GPU")
	const pool = 0x4000_0000
	s.allocate(0, 0x1000_0000, 8*mib)
	s.add(&event.Call{Name: "cuMemCreate", Op: event.CreatePhysical, Memory: event.DeviceMemory, Handle: 1, Bytes: 2 * mib})
	s.add(&event.Call{Op: event.MapPhysical, Handle: 1, Address: pool + 4*mib, Bytes: 2 * mib})
	s.add(&event.Call{Op: event.ReleasePhysical, Handle: 1})
	census := &event.Census{Reader: event.GGML, Regions: []event.Region{
		buffer(0x1000_0000, 8*mib, event.UsageCompute),
		buffer(0x2000_0000, 30*mib, event.UsageWeights, "blk.0.attn_q.weight"),
		{Kind: event.ScratchPool, Memory: event.DeviceMemory, Address: pool, Bytes: 6 * mib, Virtual: true},
	}}
	s.add(census)
	s.add(census)
	m := s.report(t, End).Processes[0].Memory[0]
	wantFigure(t, "weights", m.Classes[Weights], 30*mib, Measured)
	wantFigure(t, "workspace", m.Classes[Workspace], 14*mib, Measured)
	wantFigure(t, "the total", m.Total, 44*mib, Measured)

	s.free(0x2000_0000)
	s.add(&event.Call{Op: event.UnmapPhysical, Address: pool, Bytes: 6 * mib})
	wantFigure(t, "what is left", s.report(t, End).Processes[0].Memory[0].Total, 8*mib, Measured)
}

func TestAForkedChildDoesNotCountItsParentsMemory(t *testing.T) {
	s := newScript(event.Process{Preexisting: true}, "GPU")
	census := &event.Census{Reader: event.GGML, Regions: []event.Region{buffer(0x2000_0000, 30*mib, event.UsageWeights)}}
	s.add(census)
	s.about(testPID+1, &event.Process{Parent: testPID, Preexisting: true, Forked: true})
	s.about(testPID+1, census)
	if child := s.report(t, End).Processes[1]; len(child.Memory) != 0 {
		t.Errorf("the child holds %+v", child.Memory)
	}
}

func TestAReadingFromAnotherTotalMakesNoRemainder(t *testing.T) {
	s := newScript(event.Process{}, "GPU")
	s.allocate(0, 0x1000_0000, 3*mib)
	s.sample(4 * mib)
	s.allocate(0, 0x2000_0000, 500*mib)
	s.free(0x2000_0000)
	spike := s.report(t, Peak).Processes[0].Memory[0]
	if spike.Unexplained.Bytes != nil || !strings.Contains(spike.DriverReported.Reason, "4.00 MiB") {
		t.Errorf("at the spike NVML is said to give %+v", spike.DriverReported)
	}
	wantFigure(t, "the remainder afterwards", s.report(t, End).Processes[0].Memory[0].Unexplained, mib, Measured)
}

func TestTheRemainderCanBeNegative(t *testing.T) {
	s := newScript(event.Process{}, "GPU")
	s.allocate(0, 0x1000_0000, 100*mib)
	s.sample(40 * mib)
	wantFigure(t, "the remainder", s.report(t, End).Processes[0].Memory[0].Unexplained, -60*mib, Measured)
}

func TestGrowthWithNoDriverCallStaysUnexplained(t *testing.T) {
	s := newScript(event.Process{}, "GPU")
	s.add(&event.Call{Name: "cuCtxCreate", Op: event.CreateContext, Memory: event.DeviceMemory, Handle: 7})
	s.sample(300 * mib)
	s.sample(320 * mib)
	m := s.report(t, End).Processes[0].Memory[0]
	wantFigure(t, "driver", m.Classes[Driver], 300*mib, Inferred)
	wantFigure(t, "the remainder", m.Unexplained, 20*mib, Measured)
}

func TestReleasingThePrimaryContextLastFreesWhatItHeld(t *testing.T) {
	s := newScript(event.Process{})
	retain := &event.Call{Op: event.RetainPrimary, Memory: event.DeviceMemory, Handle: 7}
	release := &event.Call{Op: event.ReleasePrimary, Memory: event.DeviceMemory}
	s.add(retain)
	s.add(retain)
	s.add(&event.Call{Name: "cuMemAlloc", Op: event.Allocate, Memory: event.DeviceMemory, Context: 7, Address: 0x1000, Bytes: 10})
	s.add(&event.Call{Name: "cuMemAllocAsync", Op: event.Allocate, Memory: event.DeviceMemory, Context: 7, Address: 0x2000, Bytes: 3})
	s.add(release)
	wantFigure(t, "with one retain left", s.report(t, End).Processes[0].Memory[0].Total, 13, Measured)
	s.add(release)
	wantFigure(t, "with none", s.report(t, End).Processes[0].Memory[0].Total, 3, Measured)
}

func TestUnlikeGPUsAreMatchedBySize(t *testing.T) {
	s := newScript(event.Process{}, "slow", "fast")
	for ordinal, bytes := range []uint64{800 * mib, 100 * mib} {
		s.add(&event.Call{Name: "cuMemAlloc", Op: event.Allocate, Memory: event.DeviceMemory, Device: ordinal, Address: 0x1000 + uint64(ordinal), Bytes: bytes})
	}
	s.sample(110*mib, 810*mib)
	memory := s.report(t, End).Processes[0].Memory
	wantFigure(t, memory[0].Space, memory[0].Total, 100*mib, Measured)
	wantFigure(t, memory[1].Space, memory[1].Total, 800*mib, Measured)
}

func TestWhenNoLayoutFitsTheFiguresAreInferredFromTheFileAndFlags(t *testing.T) {
	s := newScript(event.Process{Preexisting: true, Command: []string{"llama-server", "-ngl", "2", "--ctx-size=1000", "-ctk", "q8_0"}}, "GPU")
	s.add(&event.Models{Files: []event.Model{{
		Path: "/m.gguf", Role: event.MainModel, LayerBytes: []uint64{10 * mib, 20 * mib}, InputBytes: mib, OutputBytes: 2 * mib, KeyWidth: 64, ValueWidth: 32,
	}}})
	s.add(&event.Census{Reader: event.GGML, Problem: "no layout fits"})
	s.sample(400 * mib)
	p := s.report(t, End).Processes[0]
	device, host := p.Memory[0], p.Memory[1]
	const layerCache = 1024 * (68 + 64)
	wantFigure(t, "weights on the device", device.Classes[Weights], 22*mib, Inferred)
	wantFigure(t, "weights on the host", host.Classes[Weights], 11*mib, Inferred)
	wantFigure(t, "the cache", device.Classes[KVCache], layerCache, Inferred)
	wantFigure(t, "workspace", device.Classes[Workspace], 0, Unavailable)
	wantFigure(t, "the remainder", device.Unexplained, 378*mib-layerCache, Inferred)
	if len(p.Notes) != 1 || p.Notes[0] != "no layout fits" {
		t.Errorf("the notes are %q", p.Notes)
	}
}

func TestTheDefaultMoment(t *testing.T) {
	s := newScript(event.Process{})
	s.allocate(0, 0x1000, 10)
	for _, step := range []struct {
		body event.Body
		want string
	}{
		{&event.Call{Op: event.Allocate, Memory: event.DeviceMemory, Code: 1}, "end"},
		{&event.Exit{}, "peak"},
		{&event.Process{}, "peak"},
		{&event.Call{Op: event.Allocate, Memory: event.DeviceMemory, Code: 2}, "oom"},
	} {
		s.add(step.body)
		if got := s.report(t, Default).At.Name; got != step.want {
			t.Errorf("after %+v it is %s, want %s", step.body, got, step.want)
		}
	}
}

func TestParseWhen(t *testing.T) {
	for text, want := range map[string]time.Duration{"12.5s": 12500 * time.Millisecond, "2": 2 * time.Second, "1m30s": 90 * time.Second, "0": 0} {
		if when, err := ParseWhen(text); err != nil || when != (When{"offset", want}) {
			t.Errorf("%q gives %+v, %v", text, when, err)
		}
	}
	for _, text := range []string{"-1s", "now", "NaN", "12,5s"} {
		if _, err := ParseWhen(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func BenchmarkPairWithLiveAllocations(b *testing.B) {
	for name, live := range map[string]uint64{"thousand": 1e3, "million": 1e6} {
		b.Run(name, func(b *testing.B) {
			ledger := NewLedger()
			ledger.Apply(event.Event{PID: testPID, Body: &event.Process{}})
			call := &event.Call{Name: "cuMemAlloc", Op: event.Allocate, Memory: event.DeviceMemory, Bytes: 256}
			for call.Address = 256; call.Address <= live*256; call.Address += 256 {
				ledger.Apply(event.Event{PID: testPID, Body: call})
			}
			for b.Loop() {
				for _, call.Op = range []event.Op{event.Allocate, event.Free} {
					ledger.Apply(event.Event{PID: testPID, Body: call})
				}
			}
		})
	}
}

func TestUntracedCallsPutEveryTracesFiguresInDoubt(t *testing.T) {
	for mode, want := range map[string]Basis{"run": Inferred, "attach": Inferred, "serve": Inferred, "inspect": Measured} {
		s := newScript(event.Process{}, "GPU")
		s.events[0].Body.(*event.Start).Mode = mode
		s.allocate(0, 0x1000, mib)
		s.add(&event.Gap{Reason: "its driver cannot be probed"})
		wantFigure(t, "the total under "+mode, s.report(t, End).Processes[0].Memory[0].Total, mib, want)
	}
}
