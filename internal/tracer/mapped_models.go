//go:build linux

package tracer

import (
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/model"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// mappedModels are the model files in a target's address space, as the stream knows them.
type mappedModels struct {
	// own count against the target. inherited came with a fork, and count against its parent.
	own, inherited []process.Mapping
	// paths lists the files that it has mapped, the latest first.
	paths []string
	// changes counts the additions and removals.
	changes int
}

func (m *mappedModels) forChild() mappedModels {
	return mappedModels{inherited: slices.Concat(m.inherited, m.own)}
}

func (m *mappedModels) add(mapping process.Mapping) {
	const remembered = 64
	m.remove(mapping.Start, mapping.End)
	m.own = append(m.own, mapping)
	others := slices.DeleteFunc(m.paths, func(path string) bool { return path == mapping.Path })
	m.paths = slices.Insert(others[:min(len(others), remembered)], 0, mapping.Path)
	m.changes++
}

// remove takes a range out, and reports whether it touched any of the target's own.
func (m *mappedModels) remove(start, end uint64) (touched bool) {
	if touched = overlap(m.own, start, end); touched || overlap(m.inherited, start, end) {
		m.own, m.inherited = without(m.own, start, end), without(m.inherited, start, end)
		m.changes++
	}
	return touched
}

func (m *mappedModels) knows(start, end uint64) bool {
	return overlap(m.own, start, end) || overlap(m.inherited, start, end)
}

func overlap(ranges []process.Mapping, start, end uint64) bool {
	return slices.ContainsFunc(ranges, func(r process.Mapping) bool { return r.Start < end && start < r.End })
}

func without(ranges []process.Mapping, start, end uint64) (left []process.Mapping) {
	for _, r := range ranges {
		if r.Start < start {
			left = append(left, process.Mapping{Start: r.Start, End: min(r.End, start)})
		}
		if r.End > end {
			left = append(left, process.Mapping{Start: max(r.Start, end), End: r.End})
		}
	}
	return left
}

func modelMappings(files *process.Files, mappings process.Mappings) []process.Mapping {
	var models []process.Mapping
	for _, mapping := range mappings {
		if mayBeModel(mapping) && model.IsFile(files, mapping.Path) {
			models = append(models, mapping)
		}
	}
	return models
}

// mappedBefore stands for a call that nobody saw, and so has no name.
func mappedBefore(m process.Mapping) *event.Call {
	return &event.Call{Op: event.MapFile, Memory: event.HostMemory, Address: m.Start, Bytes: m.End - m.Start, Device: event.UnknownDevice, Label: m.Path}
}

// addUnseenModels tells the stream of those mappings that no record has told of.
func (s *session) addUnseenModels(t *target, models []process.Mapping) {
	for _, mapping := range models {
		if !t.models.knows(mapping.Start, mapping.End) {
			t.models.add(mapping)
			s.emit(t.pid, mappedBefore(mapping))
		}
	}
}

// dropUnmappedModels tells the stream of the ranges that no longer hold a file.
func (s *session) dropUnmappedModels(t *target, mappings process.Mappings) {
	gone := t.models.own
	for _, mapping := range mappings {
		if mapping.IsFile() && overlap(gone, mapping.Start, mapping.End) {
			gone = without(gone, mapping.Start, mapping.End)
		}
	}
	for _, mapping := range gone {
		t.models.remove(mapping.Start, mapping.End)
		call := mappedBefore(mapping)
		call.Op, call.Label = event.UnmapFile, ""
		s.emit(t.pid, call)
	}
}

// checkMappings finds what the mapping probes miss: the system calls of a program that goes round its C
// library, as Go does. It runs aside. changes is what t.models.changes was beforehand.
func (s *session) checkMappings(t *target, changes int) (apply func()) {
	if s.holding {
		// The tracepoint misses nothing.
		return func() {}
	}
	mappings, _ := process.ReadMappings(t.pid)
	models := modelMappings(t.files, mappings)
	// The list of a process that ends meanwhile is cut short.
	whole := len(mappings) > 0 && len(process.Arguments(t.pid)) > 0
	return func() {
		// After a change the records are newer than the list.
		if whole && t.models.changes == changes {
			s.dropUnmappedModels(t, mappings)
			s.addUnseenModels(t, models)
		}
	}
}

// findMappingUnder does not leave it to the next check to find the file that a new buffer lies in,
// since both would count.
func (s *session) findMappingUnder(t *target, buffer *event.Call) {
	if s.holding || buffer.Label != "CPU_Mapped" || t.models.knows(buffer.Address, buffer.Address+1) {
		return
	}
	mappings, _ := process.ReadMappings(t.pid)
	if mapping, found := mappings.Find(buffer.Address); found {
		s.addUnseenModels(t, modelMappings(t.files, process.Mappings{mapping}))
	}
}
