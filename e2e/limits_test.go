//go:build linux

package e2e

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

// residentMiB gives what a process holds now, and the most that it has held.
func residentMiB(b *testing.B, pid int) (now, peak float64) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		b.Fatal(err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		b.Fatal(err)
	}
	return float64(status.VmRSS) / mib, float64(status.VmHWM) / mib
}

// pacedPairs keeps to a rate by catching up whenever it is behind.
const pacedPairs = `
	#include <time.h>
	static CUcontext context;
	static long each_second, seconds;
	SITE void churn(void) { OK(cuMemFree_v2(allocate(4096))); }
	static void *work(void *unused) {
		struct timespec due;
		clock_gettime(CLOCK_MONOTONIC, &due);
		OK(cuCtxSetCurrent(context));
		for (long tick = 0; tick < seconds * 100; tick++) {
			for (long i = 0; i < each_second / 200; i++) churn();
			if ((due.tv_nsec += 10000000) >= 1000000000) due.tv_sec++, due.tv_nsec -= 1000000000;
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, 0);
		}
		return 0;
	}
	int main(int count, char **arguments) {
		pthread_t other;
		each_second = atol(arguments[1]), seconds = atol(arguments[2]), context = open_context(0);
		checkpoint("start");
		pthread_create(&other, 0, work, 0);
		work(0);
		pthread_join(other, 0);
		checkpoint("end");
	}`

// BenchmarkSustainedPairs records 100,000 pairs a second for a minute, which is 12 million events.
func BenchmarkSustainedPairs(b *testing.B) {
	const rate, seconds = 100_000, 60
	env, program := oneGPU(b), compile(b, pacedPairs)
	for b.Loop() {
		target := startAt(b, "start", env, program, fmt.Sprint(rate), fmt.Sprint(seconds))
		attached, began := attach(b, env, target.Pid), time.Now()
		signal(b, target.Pid, syscall.SIGUSR1)
		time.Sleep(seconds / 6 * time.Second)
		early, _ := residentMiB(b, attached.Pid)
		target.WaitForLog(b, "reached end")
		b.ReportMetric(rate*seconds/time.Since(began).Seconds(), "pairs/s")
		late, _ := residentMiB(b, attached.Pid)
		r := attached.detach(b)
		b.ReportMetric(early, "MiB-at-2M-events")
		b.ReportMetric(late, "MiB-at-12M-events")
		b.ReportMetric(float64(r.LostEvents), "lost")
		b.ReportMetric(float64(rate*seconds-withStacks(holder(b, r))), "pairs-without-a-stack")
	}
	b.ReportMetric(0, "ns/op")
}

func withStacks(p *attribution.Process) (pairs int64) {
	for _, site := range p.Sites {
		if !site.Truncated && passesThrough(site.Frames, "churn") {
			pairs += site.Frees
		}
	}
	return pairs
}

// BenchmarkAttach times an attach until it has its first whole answer, and a detach until it has exited.
func BenchmarkAttach(b *testing.B) {
	measure := func(b *testing.B, env []string, pid int, work func(), flags ...string) {
		var attaching, detaching []float64
		var resident float64
		for range 7 * b.N {
			began := time.Now()
			attached := attach(b, env, pid, flags...)
			attaching = append(attaching, time.Since(began).Seconds())
			work()
			time.Sleep(time.Second)
			_, peak := residentMiB(b, attached.Pid)
			began, resident = time.Now(), max(resident, peak)
			attached.Stop(b)
			detaching = append(detaching, time.Since(began).Seconds())
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(attaching), "s-to-attach")
		b.ReportMetric(median(detaching), "s-to-detach")
		b.ReportMetric(resident, "peak-MiB")
	}
	for name, flags := range map[string][]string{"llama-server": nil, "llama-server,classic": {"--classic-probes"}} {
		b.Run(name, func(b *testing.B) {
			server := testbed.NewLlamaServer(b, testbed.LlamaOptions{Runtime: "llama-cuda-7880", Model: testbed.Model(b, "llama")})
			server.Start(b)
			measure(b, server.Machine.Env, server.Pid, func() { server.Complete(b, 100) }, flags...)
		})
	}
	b.Run("PyTorch", func(b *testing.B) {
		server, get := startLeakingServer(b, usualTorch, nil)
		measure(b, nil, server.Pid, func() { get("keep") }, "--tensors")
	})
}

// BenchmarkTokens is the share of llama-server's tokens a second that an attach costs, with its 95%
// confidence interval. Runs with and without take turns, in both orders.
func BenchmarkTokens(b *testing.B) {
	b.Run("fast", func(b *testing.B) { measureTokens(b, 410, 300, 100) })
	b.Run("slow", func(b *testing.B) { measureTokens(b, 1040, 150, 50) })
}

func measureTokens(b *testing.B, waitMicroseconds, rounds, tokens int) {
	server := testbed.NewLlamaServer(b, testbed.LlamaOptions{Runtime: "llama-cuda-7880", Model: testbed.Model(b, "llama"), Args: []string{"-np", "1"}})
	// Waits for the device set the pace, as on a GPU. Work on a shared CPU varies by far more than is to be measured.
	server.Env = append(server.Env, fmt.Sprint("STANDIN_WAIT_MICROSECONDS=", waitMicroseconds))
	server.Start(b)
	rate := func(traced bool) float64 {
		if traced {
			defer attach(b, server.Machine.Env, server.Pid).Stop(b)
		}
		// Both kinds of run begin after the same rest.
		time.Sleep(100 * time.Millisecond)
		return float64(tokens-1) / complete(b, server, testbed.LlamaRequest{Prompt: 8, Generate: tokens}).Decode.Seconds()
	}
	rate(false)
	var losses, rates []float64
	for round := range rounds * b.N {
		got := map[bool]float64{}
		for _, traced := range []bool{round%2 == 0, round%2 == 1} {
			got[traced] = rate(traced)
		}
		losses, rates = append(losses, 100*(1-got[true]/got[false])), append(rates, got[false])
	}
	// The interval of a median needs no assumption about the noise, which has a long tail.
	slices.Sort(losses)
	reach := int(math.Ceil(1.96 * math.Sqrt(float64(len(losses))) / 2))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rates), "tokens/s")
	b.ReportMetric(median(losses), "%-lost")
	b.ReportMetric(losses[len(losses)/2-reach-1], "%-lost-low")
	b.ReportMetric(losses[len(losses)/2+reach], "%-lost-high")
}
