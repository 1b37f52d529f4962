package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/event"
)

// measurement is what a process, with the other ranks of its engine, was found to hold.
type measurement struct {
	pid int
	Classes
	// modelBytes is the main model's part of the weights.
	modelBytes int64
	// tokenBytes is set where the whole cache grows evenly with the context.
	tokenBytes int64
	// besides is what its GPUs hold that no setting here changes: contexts, adapters, other models.
	besides int64
	gpus    int64
	// capacity is that of its GPUs together, or 0, and share how much of it the engine may take.
	capacity int64
	share    float64
	// longestSequence is the engine's limit on one sequence.
	longestSequence int64
	// scoresKept is set when flash attention is off, so that attention's scores take workspace.
	scoresKept bool
}

// ErrNoModel is returned by FromLedger when no process holds a model.
var ErrNoModel = errors.New("no model was found")

// FromLedger plans for the largest model in a report, which the ledger gave for that moment.
func FromLedger(ledger *attribution.Ledger, when attribution.When, report *attribution.Report) (*Subject, error) {
	holders := slices.DeleteFunc(slices.Clone(report.Processes), func(p attribution.Process) bool { return p.Model == nil })
	slices.SortStableFunc(holders, func(a, b attribution.Process) int { return cmp.Compare(held(b), held(a)) })
	if len(holders) == 0 {
		return nil, ErrNoModel
	}
	main := holders[0]
	loaded := ledger.Loaded(when, main.PID)
	if loaded == nil {
		return nil, ErrNoModel
	}
	s := FromFile(&loaded.File)
	s.name, s.current.Runtime = main.Model.Name, runtimeOf(main.Runtime.Name, loaded.OnGGML)
	ranks := holders[:1:1]
	for _, other := range holders[1:] {
		if s.current.paged() && other.Model.Path == main.Model.Path && held(other) > 0 && int64(len(ranks)) < setting(main, "tensor_parallel_size") {
			ranks = append(ranks, other)
		} else if held(other) > 0 {
			s.notes = append(s.notes, fmt.Sprintf("process %d also holds a model, %s, and is not part of this plan", other.PID, other.Model.Name))
		}
	}
	s.live = measure(ranks, report.Hardware)
	if model := main.Model; model.KVBytesPerToken > 0 && model.KVBytesPerToken < maxState && model.KVBytesPerToken*int64(model.ContextLength) == s.live.KVCache.Value() {
		s.live.tokenBytes = model.KVBytesPerToken
	}
	if s.current.onGGML() {
		s.adoptGGML(main, loaded)
	} else {
		s.adoptTorch(main, loaded, int64(len(ranks)))
	}
	return s, nil
}

func runtimeOf(name string, onGGML bool) string {
	switch {
	case slices.Contains([]string{llamaCpp, llamaPython, ollama, vllm, sglang}, name):
		return name
	case onGGML:
		return llamaCpp
	}
	return transformers
}

func held(p attribution.Process) (bytes int64) {
	for _, m := range p.Memory {
		bytes += m.Classes[attribution.Weights].Value() + m.Classes[attribution.KVCache].Value()
	}
	return bytes
}

func count(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return min(max(n, 0), MaxContext)
}

func setting(p attribution.Process, name string) int64 { return count(p.Runtime.Settings[name]) }

func measure(ranks []attribution.Process, hardware attribution.Hardware) *measurement {
	m := &measurement{pid: ranks[0].PID}
	var spaces []attribution.Memory
	for _, rank := range ranks {
		spaces = append(spaces, rank.Memory...)
	}
	m.Classes = Classes{sum(spaces, attribution.Weights), sum(spaces, attribution.KVCache), sum(spaces, attribution.Workspace)}
	for _, space := range spaces {
		weights := space.Classes[attribution.Weights]
		model := weights.Value()
		for _, part := range weights.Parts {
			if part.Name != string(event.MainModel) {
				model -= part.Value()
			}
		}
		if m.modelBytes += model; !attribution.IsDevice(space.Space) || space.Total.Value() == 0 {
			continue
		}
		all := max(space.Total.Value(), space.DriverReported.Value())
		m.gpus++
		m.besides += all - model - space.Classes[attribution.KVCache].Value() - space.Classes[attribution.Workspace].Value()
		if i := slices.IndexFunc(hardware.Devices, func(d attribution.Device) bool { return d.Space == space.Space }); i >= 0 {
			m.capacity += hardware.Devices[i].Capacity.Value()
		}
	}
	return m
}

func sum(spaces []attribution.Memory, class attribution.Class) attribution.Figure {
	if len(spaces) == 0 {
		return unavailable("none of the process's memory was seen")
	}
	total := attribution.Figure{Bytes: new(int64), Basis: attribution.Measured, Source: "the sum over the process's spaces"}
	for _, space := range spaces {
		f := space.Classes[class]
		if f.Bytes == nil {
			return unavailable(f.Reason)
		}
		if *total.Bytes += *f.Bytes; f.Basis != attribution.Measured {
			total.Basis = f.Basis
		}
	}
	return total
}

func within(a, b int64, share float64) bool { return float64(max(a-b, b-a)) <= share*float64(b) }
