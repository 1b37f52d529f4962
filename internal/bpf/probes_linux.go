package bpf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Options configure Load.
type Options struct {
	// ProbedPrefixes begin the names of the libraries at whose mapping a process may be held.
	ProbedPrefixes []string
	// Classic attaches one perf event a function, as on kernels without uprobe_multi.
	Classic bool
}

// Probes are the loaded programs. Everything is held by file descriptors, so the kernel removes
// it all however llmtrace ends.
type Probes struct {
	objects     kernelObjects
	tracepoints links
	multi       bool
}

// Load loads the programs and starts following forks, execs and exits. No process is
// watched yet. The error wraps os.ErrPermission if privileges are lacking.
func Load(options Options) (*Probes, error) {
	if err := CheckPrivileges(); err != nil {
		return nil, err
	}
	spec, err := loadKernel()
	if err != nil {
		return nil, err
	}
	if err := configure(spec, options); err != nil {
		return nil, err
	}
	p := &Probes{multi: !options.Classic && HaveUprobeMulti()}
	if p.multi {
		for _, program := range spec.Programs {
			if program.Type == ebpf.Kprobe {
				program.AttachType = ebpf.AttachTraceUprobeMulti
			}
		}
	}
	if err := spec.LoadAndAssign(&p.objects, nil); err != nil {
		return nil, fmt.Errorf("the kernel refused the eBPF programs (Linux 5.15 or later with BTF is needed): %w", err)
	}
	if !p.multi {
		if err := checkClassicProbes(p.objects.OnEntry); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	if err := p.attachTracepoints(); err != nil {
		return nil, errors.Join(fmt.Errorf("attaching tracepoints: %w", err), p.Close())
	}
	return p, nil
}

func configure(spec *ebpf.CollectionSpec, options Options) error {
	const initialPIDNamespace = 0xeffffffc
	info, err := os.Stat("/proc/self/ns/pid")
	if err != nil {
		return err
	}
	namespace := uint32(info.Sys().(*syscall.Stat_t).Ino)
	if namespace == initialPIDNamespace {
		namespace = 0
	}
	var prefixes [4][16]byte
	for i, prefix := range options.ProbedPrefixes {
		copy(prefixes[i][:], prefix)
	}
	return errors.Join(
		spec.Variables[kernelVarPidNamespace].Set(namespace),
		spec.Variables[kernelVarProbedPrefixes].Set(prefixes))
}

func (p *Probes) attachTracepoints() error {
	for name, program := range map[string]*ebpf.Program{
		"sched_process_fork": p.objects.OnFork,
		"sched_process_exec": p.objects.OnExec,
		"sched_process_exit": p.objects.OnExit,
	} {
		if err := p.tracepoints.add(link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})); err != nil {
			return err
		}
	}
	return nil
}

// Close unloads the programs. Function probes have to be closed by their owners.
func (p *Probes) Close() error {
	return errors.Join(p.tracepoints.Close(), p.objects.Close())
}

// Watch makes the probes report on a process and on every child that it has from now on. Of the
// files that it has mapped already, only unmappings between filesLow and filesHigh are reported.
func (p *Probes) Watch(pid int, filesLow, filesHigh uint64) error {
	state := kernelProcess{Image: Now(), FilesLow: filesLow, FilesHigh: filesHigh}
	err := p.objects.Processes.Update(uint32(pid), state, ebpf.UpdateNoExist)
	if errors.Is(err, ebpf.ErrKeyExist) {
		return nil
	}
	return err
}

// WatchOwnChildren watches every process that llmtrace starts from now on.
func (p *Probes) WatchOwnChildren() error {
	return p.objects.Processes.Put(uint32(os.Getpid()), kernelProcess{OnlyChildren: true})
}

// Unwatch undoes Watch or WatchOwnChildren. A process that exits is unwatched by itself.
func (p *Probes) Unwatch(pid int) {
	_ = p.objects.Processes.Delete(uint32(pid)) // It fails only if there is nothing to undo.
}

// Activity is what the probes know of a process beyond its records.
type Activity struct {
	// Lost counts all records of the process that were dropped.
	Lost uint64
	// InCall is set while any thread is inside a probed function.
	InCall bool
	// LastCall is the time given to the last BeginReading before a probed function last returned.
	LastCall uint64
}

// BeginReading lets Activity tell whether a call has returned since now.
func (p *Probes) BeginReading(now uint64) {
	_ = p.objects.ReadingBegan.Set(now) // It fails only on a wrong size.
}

// Activity returns false once the process has exited.
func (p *Probes) Activity(pid int) (Activity, bool) {
	var state kernelProcess
	if p.objects.Processes.Lookup(uint32(pid), &state) != nil {
		return Activity{}, false
	}
	return Activity{Lost: state.Lost, InCall: state.OpenCalls > 0, LastCall: state.LastCall}, true
}

// LostLifecycle counts the forks, execs and exits that were dropped.
func (p *Probes) LostLifecycle() (uint64, error) {
	var lost uint64
	err := p.objects.LostLifecycle.Get(&lost)
	return lost, err
}

// Learn lets the kernel unwind past pc by itself.
func (p *Probes) Learn(image, pc uint64, rule Rule) error {
	return p.objects.Rules.Put(kernelRuleKey{Image: image, Pc: pc}, rule)
}

// Now reads the clock that stamps records, in nanoseconds.
func Now() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // This clock always exists.
	return uint64(now.Nano())
}

type links []io.Closer

func (l *links) add(attached io.Closer, err error) error {
	if err == nil {
		*l = append(*l, attached)
	}
	return err
}

// Close closes the links together, since each waits out a grace period of the kernel's.
func (l links) Close() error {
	errs := make([]error, len(l))
	var closing sync.WaitGroup
	for i, attached := range l {
		closing.Go(func() { errs[i] = attached.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
