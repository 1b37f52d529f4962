package attribution

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// surroundings holds the last of each event that tells of a process and not of its memory.
type surroundings struct {
	container *event.Container
	served    *event.Served
	footprint *event.Footprint
}

func (s *surroundings) note(body event.Body) {
	switch body := body.(type) {
	case *event.Container:
		s.container = body
	case *event.Served:
		s.served = body
	case *event.Footprint:
		s.footprint = body
	}
}

// merelyHeld reports whether a file is mapped or open and no more, as it is for any program that
// copies or hashes it. That is enough only for a file that was seen being loaded, or is no GGUF.
func (p *process) merelyHeld(m event.Model) bool {
	return p.Preexisting && m.Source == "" && !strings.HasSuffix(m.Path, ".safetensors") && len(m.Evidence) > 0 &&
		!slices.ContainsFunc(m.Evidence, func(e string) bool { return e != event.MappedFile && e != event.OpenFile })
}

// surround completes a process's description.
func (l *Ledger) surround(p *process, which int, out *Process) {
	if p.container != nil {
		out.Container = new(Container(*p.container))
	}
	if p.footprint != nil {
		out.Resident = new(figure(bytesOf(p.footprint.Bytes), Measured, p.footprint.Source))
	}
	if p.served != nil {
		out.Engine = new(Engine(*p.served))
	}
	if tokens := p.servedContext(); out.Model != nil && out.Model.ContextLength == 0 && tokens > 0 {
		out.Model.ContextLength, out.Model.Sources["context_length"] = tokens, p.served.Source
	}
	for _, m := range p.models {
		file := ModelFile{Path: m.Path, Name: cmp.Or(m.Alias, m.Name), Role: string(m.Role), State: "named", Evidence: m.Evidence}
		switch {
		case out.Model != nil && (out.Model.Path == m.Path || !p.merelyHeld(m)), slices.Contains(m.Evidence, event.TensorsInMemory):
			file.State = "running"
		case slices.Contains(m.Evidence, event.MappedFile):
			file.State = "mapped"
		case slices.Contains(m.Evidence, event.OpenFile):
			file.State = "open"
		}
		out.ModelFiles = append(out.ModelFiles, file)
	}
	for _, b := range l.blocksAt(p, which) {
		if b.isFile() && !slices.ContainsFunc(out.ModelFiles, func(f ModelFile) bool { return f.Path == b.file }) {
			out.ModelFiles = append(out.ModelFiles, ModelFile{Path: b.file, State: "mapped", Evidence: []string{event.MappedFile}})
		}
	}

	for _, device := range l.devices.at(l, which) {
		name := spaceKey{event.DeviceMemory, device.Index}.String()
		i := slices.IndexFunc(out.Memory, func(m Memory) bool { return m.Space == name })
		if holder := holderOf(&device, p.pid); holder != nil && i >= 0 {
			out.Memory[i].describeUse(holder)
			out.HostMatch = cmp.Or(out.HostMatch, HostMatch{holder.HostPID, string(holder.Match)})
		}
	}
}

func (m *Memory) describeUse(holder *event.Holder) {
	m.Instance = holder.Instance
	if holder.Spill != nil {
		m.Spill = new(measured(holder.Spill, "the system memory that the driver has mapped for it", ""))
	}
	if holder.Shared > 0 {
		m.Shared = new(measured(&holder.Shared, holder.Source, ""))
	}
	if load := holder.Load; load != nil && load.Problem != "" {
		m.Load = new(unknown(load.Problem))
	} else if load != nil {
		busiest := 0.0
		for _, percent := range load.Percent {
			busiest = max(busiest, percent)
		}
		m.Load, m.Engines = new(known(busiest, Measured, load.Source)), maps.Clone(load.Percent)
		// JSON could not hold these.
		maps.DeleteFunc(m.Engines, func(_ string, percent float64) bool { return !finite(percent) })
	}
	if matchMarks[string(holder.Match)] == "" || m.DriverReported.Bytes == nil {
		return
	}
	for _, f := range []*Figure{&m.DriverReported, &m.Unexplained} {
		f.Basis, f.Source = Inferred, f.Source+"; the driver's PID was tied to this process by "+string(holder.Match)
	}
}
