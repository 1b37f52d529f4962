package tracer

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/testbed"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

func TestAServerWhoseMainThreadHasExitedIsStillRead(t *testing.T) {
	model := testbed.Model(t, "llama")
	program := testbed.CompileC(t, `#include <pthread.h>
		#include <unistd.h>
		static void *rest(void *unused) { for (;;) pause(); }
		int main(int count, char **arguments) {
			pthread_t other;
			if (chdir(arguments[1]) || pthread_create(&other, NULL, rest, NULL)) return 1;
			pthread_exit(NULL);
		}`)
	server := &testbed.Process{Argv: []string{program, filepath.Dir(model), "-m", filepath.Base(model)}}
	server.Start(t)
	server.WaitUntil(t, "its main thread exits", func() bool { stat, _ := process.Stat(server.Pid); return stat.State == "Z" })

	var found []event.Model
	err := Inspect(server.Pid, Options{Emit: func(e event.Event) {
		if models, is := e.Body.(*event.Models); is {
			found = models.Files
		}
	}})
	if err != nil || len(found) != 1 || found[0].Path != model {
		t.Errorf("inspect gave %v and the models %+v", err, found)
	}
	if listed := (linux{}).inferring([]int{server.Pid, os.Getppid()}); !slices.Equal(listed, []int{server.Pid}) {
		t.Errorf("ps finds %v, want %d", listed, server.Pid)
	}
	if v, alive := (linux{}).vitals(server.Pid); !alive || v.footprint.Bytes == 0 {
		t.Errorf("its resident set is %+v", v.footprint)
	}
	if usage := (&process.Meter{PID: server.Pid}).Read(); usage == nil || usage.Resident == 0 {
		t.Errorf("its use of the host is %+v", usage)
	}
}

func TestOnlyALastingErrorIsAReasonForNoCensus(t *testing.T) {
	for err, lasts := range map[error]bool{syscall.EPERM: true, syscall.ENOSYS: true, syscall.ESRCH: false, syscall.EFAULT: false, syscall.ENOENT: false} {
		if reason := whyUnreadable(err); (reason != "") != lasts {
			t.Errorf("%v gives %q", err, reason)
		}
	}
}
