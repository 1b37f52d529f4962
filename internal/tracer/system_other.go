//go:build !linux

package tracer

import (
	"fmt"
	"slices"
	"time"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/model"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/native"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// desktop is macOS or Windows.
type desktop struct {
	// devices is nil if there are none.
	devices *native.Reader
}

func openSystem(start *event.Start) system {
	devices, err := native.Open()
	if start.NVMLProblem = "NVML is read on Linux only"; err != nil {
		start.NVMLProblem = err.Error()
	} else {
		start.OtherDevices = devices.Devices
	}
	return desktop{devices}
}

// Inspect gives what a process's command line, model file and API, and the system's counters, tell.
func Inspect(id int, options Options) error {
	if _, err := process.Find(id); err != nil {
		return err
	}
	start := &event.Start{Mode: "inspect", Version: options.Version, Wall: time.Now().UTC()}
	s := openSystem(start)
	options.Emit(event.Event{Body: start})
	tree, _ := process.Tree(id)
	for _, pid := range tree {
		for _, body := range s.read(pid, true) {
			options.Emit(event.Event{PID: pid, Body: body})
		}
		if footprint := native.Footprint(pid); footprint != nil {
			options.Emit(event.Event{PID: pid, Body: footprint})
		}
	}
	if sample := s.sample(); sample != nil {
		options.Emit(event.Event{Body: sample})
	}
	options.Emit(event.Event{Body: &event.Stop{}})
	return nil
}

// FindContainer fails, since containers here run in a Linux virtual machine.
func FindContainer(name string) (int, error) {
	return 0, fmt.Errorf("%q is not a PID, and containers can be seen only from Linux; run llmtrace in the container", name)
}

func (desktop) pids() []int { return process.All() }

func (desktop) now() uint64 { return uint64(time.Now().UnixMilli()) }

func (s desktop) sample() *event.Sample {
	if s.devices == nil {
		return nil
	}
	sample := &event.Sample{Others: s.devices.Sample()}
	for holder := range holdersOf(sample.Others) {
		holder.Name = process.Name(holder.PID)
	}
	return sample
}

func (desktop) vitals(pid int) (vitals, bool) {
	started, alive := process.Started(pid)
	return vitals{incarnation: incarnation{started, process.Name(pid)}, footprint: native.Footprint(pid)}, alive
}

func (desktop) inferring(pids []int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return !suggestsInference(process.Arguments(pid)) })
}

func (desktop) read(pid int, deep bool) []event.Body {
	identity := process.Describe(pid)
	identity.Preexisting = true
	if !deep {
		return []event.Body{&identity}
	}
	files := process.NewFiles(pid)
	models := model.NewFinder(files).Find(model.Clues{Arguments: process.Arguments(pid)}, nil)
	bodies := []event.Body{&identity, &event.Gap{Reason: "a runtime's own bookkeeping can be read on Linux only"}, &event.Models{Files: models}}
	if claim := newOllamaRunner(identity.Parent, files).name(models); claim != nil {
		bodies = append(bodies, claim)
	}
	return withEngine(pid, &identity, bodies, files)
}
