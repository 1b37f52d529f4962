package attribution

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
)

func TestOnlyAFloorThatKeepsRisingIsGrowth(t *testing.T) {
	const steps = 600
	for name, c := range map[string]struct {
		mebibytes func(step int) float64
		exited    bool
		perSecond float64
	}{
		"a leak":                     {func(i int) float64 { return float64(i) }, false, 10},
		"a leak after a warm-up":     {func(i int) float64 { return float64(min(i, 20)*500 + i) }, false, 10},
		"a leak under temporaries":   {func(i int) float64 { return float64(i + i%2*900) }, false, 10},
		"a leak that is freed, last": {func(i int) float64 { return float64(i % (steps - 1)) }, true, 10},
		"a pool that stops":          {func(i int) float64 { return float64(min(i, steps/2)) }, false, 0},
		"a pool that slows":          {func(i int) float64 { return 1000 * (1 - math.Exp(-float64(i)/90)) }, false, 0},
		"a cache that is emptied":    {func(i int) float64 { return float64(i % 100) }, false, 0},
		"a rise that is given back":  {func(i int) float64 { return float64(i % (steps - 20) * (1 - i/(steps-20))) }, false, 0},
		"a few large steps":          {func(i int) float64 { return float64(i / 150 * 1000) }, false, 0},
	} {
		var history trend
		for step := range steps {
			history.set(time.Duration(step)*100*time.Millisecond, int64(c.mebibytes(step)*mib))
		}
		got, climbs := history.climb(steps*100*time.Millisecond, c.exited)
		if climbs != (c.perSecond > 0) || climbs && math.Abs(got.perSecond()/mib/c.perSecond-1) > 0.05 {
			t.Errorf("%s: climbs is %v, at %.1f MiB a second", name, climbs, got.perSecond()/mib)
		}
	}
}

func TestAGrowingRemainderIsAFindingWithTheTimeLeft(t *testing.T) {
	s := newScript(event.Process{}, "GPU")
	s.allocate(0, 0x1000, 100*mib)
	for second := range uint64(41) {
		s.now = time.Duration(second+1) * time.Second
		s.sample((104 + 2*second) * mib)
	}
	findings := s.report(t, End).Findings
	if len(findings) != 1 || !strings.HasPrefix(findings[0].Message, "unexplained memory") || findings[0].BytesPerSecond != 2*mib || *findings[0].SecondsLeft != (1024-184)/2 {
		t.Errorf("the findings are %+v", findings)
	}
}

func TestTimeWithoutRequestsDoesNotLevelALeak(t *testing.T) {
	for name, c := range map[string]struct {
		program string
		last    event.Body
		want    int
	}{
		"a server at work":        {"llama-server", &event.Stop{}, 0},
		"a server at rest":        {"llama-server", &event.Activity{Idle: true, For: time.Minute}, 1},
		"another program resting": {"loader", &event.Activity{Idle: true, For: time.Minute}, 0},
		"a slow last census":      {"loader", &event.Stop{LastLook: time.Minute}, 1},
	} {
		s := newScript(event.Process{Command: []string{c.program}})
		for request := range uint64(20) {
			s.now += time.Second
			s.allocate(0, 0x1000+request, mib)
		}
		s.now += time.Minute
		s.add(c.last)
		if findings := s.report(t, End).Findings; len(findings) != c.want {
			t.Errorf("%s: the findings are %+v", name, findings)
		}
	}
}

func TestAnOOMSaysWhetherSlackWouldHaveCoveredIt(t *testing.T) {
	for asked, want := range map[uint64]string{
		200 * mib: "its 300 MiB of slack would have covered it, had it been in one piece; its largest free block was 120 MiB",
		400 * mib: "its 300 MiB of slack would not have covered it; its largest free block was 120 MiB",
	} {
		s := newScript(event.Process{}, "GPU")
		refused := event.Call{Name: "cuMemAlloc", Op: event.Allocate, Memory: event.DeviceMemory, Bytes: asked, Code: 2}
		raised := refused
		raised.Name, raised.Shortage = "torch", &event.Shortage{Reserved: 900 * mib, Allocated: 600 * mib, LargestFree: new(uint64(120 * mib))}
		s.add(&refused)
		s.add(&raised)
		if findings := s.report(t, Default).Findings; len(findings) != 1 || !slices.Contains(findings[0].Evidence, want) {
			t.Errorf("the findings are %+v", findings)
		}
	}
}

func TestOnlyACrashIsAFindingAmongDeaths(t *testing.T) {
	for signal, want := range map[int]int{0: 0, 9: 0, 15: 0, 6: 1, 11: 1} {
		s := newScript(event.Process{})
		s.allocate(0, 0x1000, mib)
		s.add(&event.Exit{Signal: signal})
		if findings := s.report(t, Default).Findings; len(findings) != want {
			t.Errorf("after signal %d the findings are %+v", signal, findings)
		}
	}
}

func TestMemoryGivenBackAfterServingIsNoLoadSpike(t *testing.T) {
	for held, want := range map[time.Duration]int{time.Second: 1, 5 * time.Second: 0} {
		s := newScript(event.Process{})
		s.allocate(s.stack("model"), 0x1000, 400*mib)
		s.allocate(s.stack("extra"), 0x2000, 400*mib)
		s.now += held
		s.free(0x2000)
		s.now += time.Minute
		s.add(&event.Exit{})
		if findings := s.report(t, Default).Findings; len(findings) != want {
			t.Errorf("after %s the findings are %+v", held, findings)
		}
	}
}

func TestAReplayIsBoundedAndExactAtThePeak(t *testing.T) {
	s := newScript(event.Process{})
	for i := range uint64(30_000) {
		s.allocate(0, 0x1000, 10+i/20_000*5)
		if i == 12_345 {
			s.allocate(0, 0x2000, 999)
			s.free(0x2000)
		}
	}
	replay := NewReplay()
	for _, e := range s.events {
		replay.Apply(e)
	}
	replay.Finish("")
	for at, want := range map[time.Duration]int64{5 * time.Second: 10, replay.Peak(): 1009, replay.Peak() + time.Second: 10, replay.Length(): 15} {
		if report, _ := replay.At(at); totalOf(report) != want {
			t.Errorf("at %s the total is %d, want %d", at, totalOf(report), want)
		}
	}
	if len(replay.frames) > maxFrames {
		t.Errorf("it keeps %d frames", len(replay.frames))
	}
}

func TestAnOOMClaimsOnlyWhatItsEvidenceShows(t *testing.T) {
	t.Run("a call with no size", func(t *testing.T) {
		s := newScript(event.Process{}, "GPU")
		s.add(&event.Call{Name: "cuModuleLoad", Op: event.LoadModule, Memory: event.DeviceMemory, Code: 2, Shortage: &event.Shortage{Reserved: mib}})
		if evidence := strings.Join(s.report(t, End).Findings[0].Evidence, "; "); strings.Contains(evidence, "covered") || strings.Contains(evidence, "0 bytes") {
			t.Errorf("the evidence is %q", evidence)
		}
	})
	t.Run("on the host", func(t *testing.T) {
		s := newScript(event.Process{Command: []string{"llama-server"}}, "GPU")
		s.add(&event.Call{Name: "mmap", Op: event.MapFile, Memory: event.HostMemory, Bytes: mib, Code: 12})
		if remedy := s.report(t, End).Findings[0].Remedy; remedy != remedies[hostShortage]["llama.cpp"] {
			t.Errorf("the remedy is %q", remedy)
		}
	})
	t.Run("on an AMD device", func(t *testing.T) {
		s := newScript(event.Process{})
		s.add(&event.Call{Name: "hipMalloc", Op: event.Allocate, Memory: event.DeviceMemory, Device: event.FirstHIP, Bytes: mib, Code: 2})
		s.about(0, &event.Sample{Others: []event.DeviceSample{{Index: event.FirstHIP, Holders: []event.Holder{{PID: 7, Name: "job", Bytes: new(uint64(mib))}}}}})
		if evidence := s.report(t, End).Findings[0].Evidence; !slices.Contains(evidence, "job 7 held 1.00 MiB, by the driver") {
			t.Errorf("the evidence is %q", evidence)
		}
	})
}

func TestAFailedCallIsNamedInItsOwnAPI(t *testing.T) {
	for _, c := range []struct {
		call         string
		code         int
		name, remedy string
	}{
		{"cuCtxSynchronize", 716, "misaligned address", "CUDA_LAUNCH_BLOCKING=1"},
		{"hipDeviceSynchronize", 700, "illegal address", "HIP_LAUNCH_BLOCKING=1"},
		{"cudaLaunchKernel", 98, "CUDA error 98", "its own log"},
		{"hipMalloc", 1052, "HIP error 1052", "its own log"},
	} {
		s := newScript(event.Process{}, "GPU")
		s.add(&event.Call{Name: c.call, Op: event.DoWork, Memory: event.DeviceMemory, Code: c.code})
		r := s.report(t, End)
		if name, remedy := r.Processes[0].Failures[0].Error, r.Findings[0].Remedy; name != c.name || !strings.Contains(remedy, c.remedy) {
			t.Errorf("%d from %s is %q, with the remedy %q", c.code, c.call, name, remedy)
		}
	}
}
