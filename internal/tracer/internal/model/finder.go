package model

import (
	"cmp"
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Clues are the places where a process names files.
type Clues struct {
	Arguments []string
	// Mapped and Open are the files that are so now, and MappedEarlier model files seen while tracing.
	Mapped, Open, MappedEarlier []string
}

var roleOfFlag = map[string]event.Role{
	"-m": event.MainModel, "--model": event.MainModel,
	"-md": event.DraftModel, "--model-draft": event.DraftModel, "--spec-draft-model": event.DraftModel,
	"-mm": event.Projector, "--mmproj": event.Projector,
	"--lora": event.Adapter, "--lora-scaled": event.Adapter,
}

// maxModels bounds the files or folders that are listed for one process.
const maxModels = 256

// Finder finds the GGUF files of one process. It reads each header once.
type Finder struct {
	files *process.Files
	// headers holds nil for a file that is no model.
	headers map[string]*header
	// tensors counts those in headers.
	tensors int
	folders map[string]*event.Model
}

// NewFinder returns a finder for the process that sees files.
func NewFinder(files *process.Files) *Finder {
	return &Finder{files: files, headers: map[string]*header{}, folders: map[string]*event.Model{}}
}

// Find lists the process's models, the best supported first, and sets File in each region whose
// tensors come from one of them.
func (f *Finder) Find(clues Clues, regions []event.Region) []event.Model {
	var models []event.Model
	add := func(path, evidence string, role event.Role) {
		path = firstShard(path)
		models = withEvidence(models, path, evidence, func() *event.Model {
			h := f.header(path)
			if h == nil {
				return nil
			}
			m := h.Model
			m.Path, m.Role = path, cmp.Or(h.Role, role, event.MainModel)
			return &m
		})
	}
	for flag, value := range event.Flags(clues.Arguments) {
		if role := roleOfFlag[flag]; role != "" {
			add(f.files.Resolve(value), event.OnCommandLine, role)
		}
	}
	for _, source := range []struct {
		paths    []string
		evidence string
	}{{clues.Mapped, event.MappedFile}, {clues.Open, event.OpenFile}, {clues.MappedEarlier, event.MappedEarlier}} {
		for _, path := range source.paths {
			add(path, source.evidence, "")
		}
	}
	slices.SortStableFunc(models, func(a, b event.Model) int { return cmp.Compare(rank(b), rank(a)) })

	f.match(models, regions)
	// A file that is merely remembered has been unloaded, unless its tensors are still there.
	return slices.DeleteFunc(models, func(m event.Model) bool { return slices.Equal(m.Evidence, []string{event.MappedEarlier}) })
}

// withEvidence adds evidence to the model at a path. If that is not listed yet, read describes it,
// or gives nil for what is no model.
func withEvidence(models []event.Model, path, evidence string, read func() *event.Model) []event.Model {
	i := slices.IndexFunc(models, func(m event.Model) bool { return m.Path == path })
	if i < 0 && len(models) < maxModels {
		if m := read(); m != nil {
			i, models = len(models), append(models, *m)
		}
	}
	if i >= 0 && !slices.Contains(models[i].Evidence, evidence) {
		models[i].Evidence = append(models[i].Evidence, evidence)
	}
	return models
}

func rank(m event.Model) int {
	if m.Role == event.MainModel {
		return 1
	}
	return 0
}

func (f *Finder) header(path string) *header {
	const maxRemembered, maxRememberedTensors = 4096, 4 * maxGGUFTensors
	h, known := f.headers[path]
	if !known {
		if isGGUF(f.files, path) {
			h, _ = readHeader(f.files, path)
		}
		if len(f.headers) == maxRemembered || f.tensors > maxRememberedTensors {
			clear(f.headers)
			f.tensors = 0
		}
		if h != nil {
			f.tensors += len(h.tensorBytes)
		}
		f.headers[path] = h
	}
	return h
}

// match gives each region to the first model whose header lists all its tensors. Two models can
// have the same shapes, so a model that has been given a tensor is asked last for it again.
func (f *Finder) match(models []event.Model, regions []event.Region) {
	type claim struct{ path, tensor string }
	given := map[claim]bool{}
	for r := range regions {
		region := &regions[r]
		if len(region.Tensors) == 0 {
			continue
		}
		// A tied embedding is loaded twice, so it does not tell two models apart.
		telling := region.Tensors[max(slices.IndexFunc(region.Tensors, func(t event.Tensor) bool { return layerName.MatchString(t.Name) }), 0)].Name
		var best *event.Model
		for m := range models {
			h := f.header(models[m].Path)
			if h == nil || slices.ContainsFunc(region.Tensors, func(t event.Tensor) bool { return !h.lists(t) }) {
				continue
			}
			if best == nil || given[claim{best.Path, telling}] && !given[claim{models[m].Path, telling}] {
				best = &models[m]
			}
		}
		if best != nil {
			region.File, given[claim{best.Path, telling}] = best.Path, true
			if !slices.Contains(best.Evidence, event.TensorsInMemory) {
				best.Evidence = append(best.Evidence, event.TensorsInMemory)
			}
		}
	}
}

func (h *header) lists(tensor event.Tensor) bool {
	bytes, listed := h.tensorBytes[tensor.Name]
	if !listed && tensor.Name == "output.weight" {
		// Ollama renames its second copy of a tied embedding.
		bytes = h.tensorBytes["token_embd.weight"]
	}
	return bytes == tensor.Bytes
}
