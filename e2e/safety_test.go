//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/llmtrace/llmtrace/internal/testbed"
)

func compileCpp(t *testing.T, output, source string, flags ...string) string {
	t.Helper()
	build := exec.Command("g++", append([]string{"-O2", "-o", output, "-x", "c++", "-"}, flags...)...)
	build.Stdin = strings.NewReader(source)
	succeed(t, build)
	return output
}

func TestAnExceptionThrownThroughProbedCallsIsCaught(t *testing.T) {
	folder := t.TempDir()
	driver := compileCpp(t, filepath.Join(folder, "libcuda.so.1"), `
		static unsigned long next = 1 << 20;
		__attribute__((noipa)) static int take(unsigned long *address, unsigned long bytes) {
			if (bytes > 1000) throw 7;
			*address = next += 4096;
			return bytes ? 0 : 1;
		}
		extern "C" {
			int cuMemAlloc_v2(unsigned long *address, unsigned long bytes) { return take(address, bytes); }
			int cuMemAllocManaged(unsigned long *address, unsigned long bytes) { return cuMemAlloc_v2(address, bytes); }
			int cuMemFree_v2(unsigned long address) { if (address == 1) throw 8; return 0; }
		}`, "-shared", "-fPIC", "-fno-semantic-interposition", "-fno-inline", "-Wl,-Bsymbolic")
	program := compileCpp(t, filepath.Join(folder, "program"), `
		extern "C" int cuMemAlloc_v2(unsigned long *, unsigned long), cuMemAllocManaged(unsigned long *, unsigned long), cuMemFree_v2(unsigned long);
		static unsigned long address, caught;
		__attribute__((noipa)) void plain(long bytes) { try { cuMemAlloc_v2(&address, bytes); } catch (int) { caught++; } }
		__attribute__((noipa)) void managed(long bytes) { try { cuMemAllocManaged(&address, bytes); } catch (int) { caught++; } }
		__attribute__((noipa)) void release(long what) { try { cuMemFree_v2(what); } catch (int) { caught++; } }
		int main() {
			for (volatile int i = 0; i < 10; i++) {
				plain(5000), plain(100), managed(5000), managed(10), plain(0);
				plain(1), release(1), release(address);
			}
			return caught != 30;
		}`, "-x", "none", driver)
	withBothKindsOfProbe(t, func(t *testing.T, flags ...string) {
		p := holder(t, endOfRun(t, flags, program))
		wantSite(t, p, "plain", 1000, 20, 10)
		wantSite(t, p, "managed", 100, 10, 0)
		if len(p.Failures) != 1 || p.Failures[0].Count != 10 {
			t.Errorf("the failures are %s", dump(p.Failures))
		}
	})
}

// checksItself allocates, launches and frees on two threads until it is told to stop, and checks every
// answer. Then it says whether its libraries' code is as in their files.
const checksItself = `
	#include <link.h>
	static CUcontext context;
	static volatile int stop;
	static void *work(void *rounds) {
		OK(cuCtxSetCurrent(context));
		for (long *round = rounds; !stop; ++*round) {
			char host[8] = {1};
			CUdeviceptr address = allocate(4096);
			OK(!address || cuLaunchKernel((CUfunction)host, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) || cuMemcpyDtoH_v2(host, address, 1) || host[0]);
			OK(cuMemFree_v2(address) || cuMemFree_v2(1) != 1 || cuMemAlloc_v2(&address, 1ULL << 50) != 2);
			OK(munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096) || munmap(host + 1, 0) != -1);
			usleep(100);
		}
		return 0;
	}
	static int differs(struct dl_phdr_info *file, size_t size, void *unused) {
		int found = 0, on_disk = open(file->dlpi_name, O_RDONLY);
		for (int i = 0; on_disk >= 0 && i < file->dlpi_phnum; i++) {
			const ElfW(Phdr) *s = &file->dlpi_phdr[i];
			char text[s->p_flags & PF_X ? s->p_filesz : 1];
			found |= s->p_flags & PF_X && (pread(on_disk, text, sizeof text, s->p_offset) != sizeof text ||
				memcmp(text, (char *)file->dlpi_addr + s->p_vaddr, sizeof text));
		}
		close(on_disk);
		return found;
	}
	int main(void) {
		pthread_t threads[2];
		long rounds[2] = {};
		context = open_context(0);
		for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, &rounds[i]);
		checkpoint("start");
		while (dl_iterate_phdr(differs, 0)) usleep(10000);
		stop = 1;
		for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
		checkpoint(rounds[0] && rounds[1] ? "clean" : "stalled");
	}`

func TestTwoHundredKillsLeaveTheTargetRightAndUnprobed(t *testing.T) {
	const cycles = 200
	env, random := oneGPU(t), rand.New(rand.NewPCG(1, 2))
	target := startAt(t, "start", env, compile(t, checksItself))
	var startUp time.Duration
	for cycle := range cycles {
		tracer := &testbed.Process{Env: env, Argv: []string{
			llmtrace, "attach", strconv.Itoa(target.Pid), fmt.Sprint("--profile=", cycle%2 == 0), fmt.Sprint("--classic-probes=", cycle%50 == 1),
		}}
		began := time.Now()
		// One kill in five comes while the probes are going on.
		if tracer.Start(t); cycle%5 == 4 {
			time.Sleep(time.Duration(random.Float64() * float64(startUp)))
		} else {
			tracer.WaitForLog(t, "tracing")
			startUp = time.Since(began)
		}
		signal(t, tracer.Pid, syscall.SIGKILL)
		tracer.Wait(t)
	}
	advance(t, target, "clean")
}

// reusesAPID runs as init of a PID namespace. Its child takes memory and exits. Then a process that
// descends from no traced one is given the same PID, and then another child is.
const reusesAPID = `
	static void as(int pid, size_t bytes) {
		char last[16];
		OK(write(open("/proc/sys/kernel/ns_last_pid", O_WRONLY), last, sprintf(last, "%d", pid - 1)) < 0);
		pid_t child = fork();
		if (!child) OK(getpid() != pid), open_context(0), allocate(bytes), exit(0);
		int status;
		OK(waitpid(child, &status, 0) != child || status);
	}
	int main(int count, char **arguments) {
		if (count == 1) {
			as(5000, 100);
			OK(kill(1, SIGUSR1));
			checkpoint("first");
			as(5000, 3);
			return 0;
		}
		pid_t tracer = fork();
		if (!tracer) execv(arguments[1], arguments + 1);
		checkpoint("started");
		as(5000, 20);
		OK(kill(tracer, SIGUSR1));
		waitpid(tracer, 0, 0);
	}`

func TestAReusedPIDIsAnotherProcess(t *testing.T) {
	program, recording := compile(t, reusesAPID), newRecording(t)
	init := exec.Command("unshare", "--pid", "--fork", "--mount-proc", program, llmtrace, "run", "-o", recording, "--", program)
	init.Env = append(os.Environ(), testbed.StandIn(t, testbed.StandInOptions{}).Env...)
	succeed(t, init)
	var held []int64
	for _, p := range reportOn(t, recording, "--at", "end").Processes {
		if p.PID == 5000 {
			held = append(held, under(&p, "main").LiveBytes)
		}
	}
	if fmt.Sprint(held) != "[100 3]" {
		t.Errorf("the processes with that PID held %v", held)
	}
}
