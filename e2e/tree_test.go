//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

// family allocates at once in a forked child, in a child that execs it again, and in itself.
const family = `
	SITE void take(size_t bytes) { open_context(0); allocate(bytes); }
	int main(int count, char **arguments) {
		int late = strcmp(arguments[1], "late") == 0;
		if (count > 2) { if (late) settle(); take(222); return 0; }
		if (late) checkpoint("start");
		if (fork() == 0) { if (late) settle(); take(111); _exit(0); }
		if (fork() == 0) execl(arguments[0], arguments[0], arguments[1], "again", NULL);
		while (wait(NULL) > 0) {}
		take(333);
	}`

func wantFamily(t *testing.T, r *attribution.Report) {
	t.Helper()
	var taken []int64
	for _, p := range r.Processes {
		if site := under(&p, "take"); site.Allocations > 0 {
			taken = append(taken, site.LiveBytes)
		}
	}
	if slices.Sort(taken); !slices.Equal(taken, []int64{111, 222, 333}) {
		t.Errorf("the processes took %v: %s", taken, dump(r))
	}
}

func TestRunNeverMissesTheFirstAllocationOfAnyDescendant(t *testing.T) {
	program, machine := compile(t, family), testbed.StandIn(t, testbed.StandInOptions{})
	for range 5 {
		wantFamily(t, reportOn(t, record(t, machine.Env, "sh", "-c", program+" now; true"), "--at", "end"))
	}
}

func TestAttachFollowsChildrenThatStartLater(t *testing.T) {
	machine := testbed.StandIn(t, testbed.StandInOptions{})
	parent := startAt(t, "start", machine.Env, compile(t, family), "late")
	attached := attach(t, machine.Env, parent.Pid)
	signal(t, parent.Pid, syscall.SIGUSR1)
	if status := attached.Wait(t); status != 0 {
		t.Fatalf("attach exited with %d when its target did", status)
	}
	wantFamily(t, reportOn(t, attached.recording, "--at", "end"))
}

func TestAChildThatGetsAheadOfTheProbesIsCountedOrSaysSo(t *testing.T) {
	machine := testbed.StandIn(t, testbed.StandInOptions{})
	child := compile(t, `int main(void) { open_context(0); allocate(4 * MIB); checkpoint("child"); }`)
	parent := startAt(t, "start", machine.Env, compile(t, `
		int main(int count, char **arguments) { checkpoint("start"); return system(arguments[1]); }`), child)
	attached := attach(t, machine.Env, parent.Pid)
	advance(t, parent, "child")
	p := holder(t, attached.detach(t))
	if other := spaceOf(t, p, "cuda:0").Classes[attribution.Other]; other.Value() != 4*mib && !strings.Contains(other.Reason, "before probes") {
		t.Errorf("the allocation is neither counted nor owned up to: %s", dump(p))
	}
}

func TestAnotherUserOfTheDriverIsLeftAlone(t *testing.T) {
	machine := testbed.StandIn(t, testbed.StandInOptions{})
	program := compile(t, reportsItsProbe)
	traced, other := startAt(t, "1", machine.Env, program), startAt(t, "1", machine.Env, program)
	attached := attach(t, machine.Env, traced.Pid)
	advance(t, traced, "2")
	advance(t, other, "2")
	if !strings.Contains(traced.Log(t), "2 probed") || !strings.Contains(other.Log(t), "2 clean") {
		t.Errorf("the target says %q and the other %q", traced.Log(t), other.Log(t))
	}
	if report := attached.detach(t); len(report.Processes) != 1 || under(&report.Processes[0], "main").Allocations != 1 {
		t.Errorf("the report is %s", dump(report))
	}
}

// reportsItsProbe says at each checkpoint whether cuMemAlloc has changed since it was loaded.
const reportsItsProbe = `
	int main(void) {
		volatile const char *code = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
		char original, line[32];
		Dl_info library;
		dladdr((void *)code, &library);
		OK(pread(open(library.dli_fname, O_RDONLY), &original, 1, code - (char *)library.dli_fbase) != 1);
		open_context(0);
		for (int round = 1;; round++) {
			allocate(100);
			sprintf(line, "%d %s %d", round, *code == original ? "clean" : "probed", getpid());
			checkpoint(line);
		}
	}`

// wantClean waits, since the kernel removes probes a moment after their owner has ended.
func wantClean(t *testing.T, log func(testing.TB) string, pid int) {
	t.Helper()
	eventually(t, "the target answers with no probe in it", func() bool {
		signal(t, pid, syscall.SIGUSR1)
		return strings.HasSuffix(log(t), fmt.Sprintf("clean %d\n", pid))
	})
}

func TestClassicProbesAndTheirSweeperGoAfterADetach(t *testing.T) {
	env := append(oneGPU(t), "STARTED_BY="+t.TempDir())
	target := startAt(t, "1 clean", env[:len(env)-1], compile(t, reportsItsProbe))
	attached := attach(t, env, target.Pid, "--classic-probes")
	advance(t, target, "2 probed")
	wantSame(t, "the bytes allocated", under(holder(t, attached.detach(t)), "main").LiveBytes, 100)
	wantClean(t, target.Log, target.Pid)
	eventually(t, "nothing that llmtrace started is left", func() bool {
		environments, _ := filepath.Glob("/proc/[0-9]*/environ")
		return !slices.ContainsFunc(environments, func(path string) bool {
			text, _ := os.ReadFile(path)
			return strings.Contains(string(text), env[len(env)-1])
		})
	})
}

func TestSIGKILLLeavesTheTargetRunningWithNoProbe(t *testing.T) {
	program := compile(t, reportsItsProbe)
	t.Run("attach", func(t *testing.T) {
		machine := testbed.StandIn(t, testbed.StandInOptions{})
		target := startAt(t, "1 clean", machine.Env, program)
		attached := attach(t, machine.Env, target.Pid)
		advance(t, target, "2 probed")
		eventually(t, "the allocation is on disk", func() bool {
			return strings.Contains(finish(t, command(nil, "report", "--json", attached.recording)).stdout, "cuMemAlloc")
		})
		signal(t, attached.Pid, syscall.SIGKILL)
		attached.Wait(t)
		wantClean(t, target.Log, target.Pid)
		if report := reportOn(t, attached.recording); len(report.Warnings) != 1 || under(holder(t, report), "main").LiveBytes != 100 {
			t.Errorf("what was recorded before the kill is %s", dump(report))
		}
	})
	t.Run("run", func(t *testing.T) {
		wrapper := startAt(t, "1 probed", testbed.StandIn(t, testbed.StandInOptions{}).Env, llmtrace, "run", program)
		signal(t, wrapper.Pid, syscall.SIGKILL)
		wantClean(t, wrapper.Log, lastNumber(t, wrapper.Log(t)))
	})
	t.Run("while a grandchild is held", func(t *testing.T) {
		machine := testbed.StandIn(t, testbed.StandInOptions{})
		launcher := compile(t, `
			int main(int count, char **arguments) {
				char line[32];
				int status;
				sprintf(line, "launcher %d", getpid());
				checkpoint(line);
				pid_t child = fork();
				if (!child) execl(arguments[1], arguments[1], NULL);
				waitpid(child, &status, WUNTRACED);
				printf("held %d\n", child);
				fflush(stdout);
				pause();
			}`)
		// In a session of its own, the kernel will not hang up on a stopped process when llmtrace dies.
		wrapper := startAt(t, "launcher", machine.Env, llmtrace, "run", "setsid", launcher, program)
		launcherPID := lastNumber(t, wrapper.Log(t))
		t.Cleanup(func() { _ = syscall.Kill(-launcherPID, syscall.SIGKILL) })
		signal(t, wrapper.Pid, syscall.SIGSTOP)
		signal(t, launcherPID, syscall.SIGUSR1)
		wrapper.WaitForLog(t, "held")
		signal(t, wrapper.Pid, syscall.SIGKILL)
		eventually(t, "the held process goes on", func() bool { return strings.Contains(wrapper.Log(t), "reached 1") })
	})
}

func TestATargetUnderSeccompSurvives(t *testing.T) {
	machine := testbed.StandIn(t, testbed.StandInOptions{})
	target := startAt(t, "filtered", machine.Env, compile(t, `
		#include <linux/filter.h>
		#include <linux/seccomp.h>
		#include <sys/prctl.h>
		int main(void) {
			struct sock_filter filter[] = {
				BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
				BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 335, 0, 1),
				BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
				BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
			};
			open_context(0);
			OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}));
			checkpoint("filtered");
			allocate(77);
			checkpoint("allocated");
		}`))
	attached := attach(t, machine.Env, target.Pid)
	advance(t, target, "allocated")
	if p := holder(t, attached.detach(t)); under(p, "main").LiveBytes != 77 && !strings.Contains(strings.Join(p.Notes, ""), "seccomp") {
		t.Errorf("the allocation is neither counted nor owned up to: %s", dump(p))
	}
}

func TestTracingFromInsideAPIDNamespace(t *testing.T) {
	machine, recording := testbed.StandIn(t, testbed.StandInOptions{}), newRecording(t)
	inside := command(machine.Env, "run", "-o", recording, compile(t, family), "now")
	inside.Path, inside.Args = "/usr/bin/unshare", append([]string{"unshare", "--pid", "--fork", "--mount-proc"}, inside.Args...)
	succeed(t, inside)
	wantFamily(t, reportOn(t, recording, "--at", "end"))
}

// The process is held for libcudart and at once again for the driver.
func TestRunMissesNoLibraryOnABusyMachine(t *testing.T) {
	program := compile(t, `int main(void) { void *memory; return cudaMalloc(&memory, 100); }`)
	for round := range 30 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			t.Parallel()
			p := holder(t, reportOn(t, record(t, oneGPU(t), program), "--at", "end"))
			if site := under(p, "main"); site.Call != "cuMemAlloc" || site.LiveBytes != 100 {
				t.Errorf("the driver's call was missed: %s", dump(p.Sites))
			}
		})
	}
}
