//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/testbed"
)

const mappedBytes = 16 * 4096

// followsSystemCalls reports whether an llmtrace holds a link to the tracepoint.
func followsSystemCalls(t testing.TB, pid int) bool {
	t.Helper()
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	if len(descriptors) == 0 {
		t.Fatalf("process %d has ended", pid)
	}
	return slices.ContainsFunc(descriptors, func(path string) bool {
		info, _ := os.ReadFile(path)
		return strings.Contains(string(info), "tp_name:\tsys_exit")
	})
}

func mappedNow(t testing.TB, a *attachment, pid int) (bytes int64) {
	t.Helper()
	if report := finish(t, command(nil, "report", "--json", "--at", "end", a.recording)); report.status == 0 {
		for _, p := range decode(t, report.stdout).Processes {
			if p.PID == pid && len(p.Memory) > 0 {
				bytes += spaceOf(t, &p, "host").Classes[attribution.Weights].Value()
			}
		}
	}
	return bytes
}

// mapsTwice keeps one mapping of a model, and then gives back half of another.
const mapsTwice = `
	#include <sys/syscall.h>
	#ifdef RAW
	#define mmap(...) (void *)syscall(SYS_mmap, __VA_ARGS__)
	#define munmap(...) syscall(SYS_munmap, __VA_ARGS__)
	#endif
	SITE char *map_model(const char *path) { return mmap(NULL, 16 * 4096L, (long)PROT_READ, (long)MAP_SHARED, (long)open(path, O_RDONLY), 0L); }
	int main(int count, char **arguments) {
		checkpoint("start");
		map_model(arguments[1]);
		char *second = map_model(arguments[1]);
		checkpoint("mapped");
		OK(munmap(second, 8 * 4096L));
		checkpoint("end");
	}`

func TestAttachSeesMappingsWithoutTaxingSystemCalls(t *testing.T) {
	for name, c := range map[string]struct {
		compiler, llmtrace []string
		withSite           bool
	}{
		"through the C library": {withSite: true},
		"with classic probes":   {llmtrace: []string{"--classic-probes"}, withSite: true},
		"round the C library":   {compiler: []string{"-DRAW"}},
	} {
		t.Run(name, func(t *testing.T) {
			target := startAt(t, "start", nil, compile(t, mapsTwice, c.compiler...), testbed.Model(t, "llama"))
			attached := attach(t, nil, target.Pid, c.llmtrace...)
			wantSame(t, "following system calls", followsSystemCalls(t, attached.Pid), false)
			advance(t, target, "mapped")
			eventually(t, "both mappings count", func() bool { return mappedNow(t, attached, target.Pid) == 2*mappedBytes })
			advance(t, target, "end")
			p := holder(t, attached.detach(t))
			wantBytes(t, "what stays mapped", spaceOf(t, p, "host").Classes[attribution.Weights], mappedBytes*3/2, attribution.Inferred)
			wantSame(t, "having a site", under(p, "map_model").LiveBytes == mappedBytes*3/2, c.withSite)
		})
	}
}

func TestAStaticProgramsMappingsAreSeenByTheTracepoint(t *testing.T) {
	program := filepath.Join(t.TempDir(), "static")
	compiler := exec.Command("gcc", "-O1", "-static-pie", "-fPIE", "-o", program, "-I../testdata/standin", "-include", testbed.WorkloadPath(t, "workload.h"), "-x", "c", "-")
	compiler.Stdin = strings.NewReader(mapsTwice)
	succeed(t, compiler)
	target := startAt(t, "start", nil, program, testbed.Model(t, "llama"))
	attached := attach(t, nil, target.Pid)
	wantSame(t, "following system calls", followsSystemCalls(t, attached.Pid), true)
	advance(t, target, "mapped")
	wantSame(t, "the bytes mapped", under(holder(t, attached.detach(t)), "map_model").LiveBytes, 2*mappedBytes)
}

// startsChildren maps a model. Then one child keeps only that, and another runs a program that maps its own at once.
const startsChildren = `
	int main(int count, char **arguments) {
		char line[64];
		if (count == 2) checkpoint("start");
		OK(mmap(NULL, 16 * 4096, PROT_READ, MAP_SHARED, open(arguments[1], O_RDONLY), 0) == MAP_FAILED);
		if (count > 2) {
			sprintf(line, "started %d", getpid());
			checkpoint(line);
			return 0;
		}
		checkpoint("mapped");
		if (!fork()) pause();
		if (!fork()) execl(arguments[0], arguments[0], arguments[1], "child", NULL);
		pause();
	}`

func TestChildrenThatGetAheadOfTheTracepointAreCaughtUpWith(t *testing.T) {
	target := startAt(t, "start", nil, compile(t, startsChildren), testbed.Model(t, "llama"))
	attached := attach(t, nil, target.Pid)
	advance(t, target, "mapped")
	signal(t, attached.Pid, syscall.SIGSTOP)
	advance(t, target, "started")
	signal(t, attached.Pid, syscall.SIGCONT)
	child := lastNumber(t, target.Log(t))
	eventually(t, "the child's mapping counts", func() bool { return mappedNow(t, attached, child) == mappedBytes })
	eventually(t, "the children have probes of their own", func() bool { return !followsSystemCalls(t, attached.Pid) })

	report := attached.detach(t)
	wantSame(t, "the number of processes", len(report.Processes), 3)
	for _, p := range report.Processes {
		if p.PID == target.Pid || p.PID == child {
			wantSame(t, "the bytes mapped", spaceOf(t, &p, "host").Total.Value(), mappedBytes)
		} else {
			wantSame(t, "the spaces of the child that only inherited", len(p.Memory), 0)
		}
	}
}

func TestADriverThatIsLoadedAfterTheAttachIsProbedWithoutTheTracepoint(t *testing.T) {
	library := compile(t, `SITE void take(void) { open_context(0), allocate(100); }`, "-shared", "-fPIC")
	env := oneGPU(t)
	target := startAt(t, "start", env, compile(t, `
		int main(int count, char **arguments) {
			checkpoint("start");
			void (*take)(void) = dlsym(dlopen(arguments[1], RTLD_NOW), "take");
			for (volatile char *code = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2"); *code != '\xcc';) usleep(1000);
			checkpoint("probed");
			take();
			checkpoint("end");
		}`), library)
	attached := attach(t, env, target.Pid)
	advance(t, target, "probed")
	advance(t, target, "end")
	wantSame(t, "following system calls", followsSystemCalls(t, attached.Pid), false)
	wantSame(t, "the bytes allocated", under(holder(t, attached.detach(t)), "take").LiveBytes, 100)
}
