//go:build linux

package tracer

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/engine"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/ggml"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/model"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/torch"
)

// surveyor looks at what one process holds now: the runtime's bookkeeping, the model files and the
// engine's claim. It uses no probe.
type surveyor struct {
	pid, parent int
	files       *process.Files
	models      *model.Finder
	torch       torch.Reader
	// ollamaNames caches the names of each blob.
	ollamaNames map[string][]string
	claimed     string
}

func newSurveyor(pid, parent int, files *process.Files) *surveyor {
	return &surveyor{pid: pid, parent: parent, files: files, models: model.NewFinder(files), ollamaNames: map[string][]string{}}
}

// survey returns nothing if the process ends meanwhile, since what was read may then be partial.
func (s *surveyor) survey(space code.Space, mappedEarlier []string) (bodies []event.Body) {
	defer contain(&bodies)
	var regions []event.Region
	var facts map[string]string
	mappings, err := process.ReadMappings(s.pid)
	if err == nil && len(mappings) == 0 {
		return nil
	}
	var censuses []*event.Census
	if err == nil {
		censuses, err = s.censuses(space, mappings)
	}
	switch {
	case process.Denied(err):
		bodies = append(bodies, &event.Gap{Reason: "llmtrace may not read this process's memory; " +
			"with sudo, or CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, it would measure weights, KV cache and workspace from the runtime's own bookkeeping"})
	case err != nil:
		return nil
	}
	for _, census := range censuses {
		if census.Reader == event.GGML {
			regions = census.Regions
		} else {
			facts = census.Facts
		}
	}

	clues := model.Clues{Arguments: process.Arguments(s.pid), Open: process.OpenFiles(s.pid), MappedEarlier: mappedEarlier}
	for _, mapping := range mappings {
		if mayBeModel(mapping) {
			clues.Mapped = append(clues.Mapped, mapping.Path)
		}
	}
	if len(clues.Arguments) == 0 {
		return nil
	}
	models := s.models.Find(clues, regions)
	if torch.Loaded(space) {
		models = append(models, s.models.FindFolders(clues, facts, process.Environment(s.pid))...)
	}
	claim := s.askOllama(models)
	// A census is judged in the light of the models, so they go first.
	bodies = append(bodies, &event.Models{Files: models})
	for _, census := range censuses {
		bodies = append(bodies, census)
	}
	if claim != nil {
		bodies = append(bodies, claim)
	}
	return bodies
}

// contain, when deferred, keeps a reader's panic on one process's data from ending the trace of all.
func contain(bodies *[]event.Body) {
	if cause := recover(); cause != nil {
		*bodies = []event.Body{&event.Gap{Reason: fmt.Sprint("llmtrace failed on its bookkeeping, which is a fault to report: ", cause)}}
	}
}

// mayBeModel passes over libraries without opening them.
func mayBeModel(m process.Mapping) bool {
	return m.IsFile() && !m.Executable && !sharedLibrary.MatchString(m.Path)
}

var sharedLibrary = regexp.MustCompile(`\.so(\.[\d.]+)?$`)

func (s *surveyor) censuses(space code.Space, mappings process.Mappings) ([]*event.Census, error) {
	withGGML := holdsGGML(space)
	if !withGGML && !torch.Loaded(space) {
		return nil, nil
	}
	thread := process.LiveThread(s.pid)
	pagemap, err := os.Open(process.Path(thread, "pagemap"))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	memory := remote.Process(thread)
	untouched := remote.NewUntouched(memory, mappings, remote.Pagemap{File: pagemap}, s.files.OpenMapped)
	defer untouched.Close()
	heap := remote.NewHeap(remote.Guarded{Memory: untouched, Mappings: mappings}, mappings, remote.Pagemap{File: pagemap})
	var censuses []*event.Census
	if withGGML {
		censuses = append(censuses, ggml.Census(heap))
	}
	if census := s.torchCensus(space, heap); census != nil {
		censuses = append(censuses, census)
	}

	// The readers take unreadable memory for garbage, so make sure that it was not all unreadable.
	if _, err := memory.ReadAt(make([]byte, 1), int64(mappings.InUse())); err != nil {
		return nil, fmt.Errorf("reading process %d: %w", s.pid, err)
	}
	return censuses, nil
}

func holdsGGML(space code.Space) bool {
	byName := func(module *code.Module) bool { return ggmlLibrary.MatchString(module.Name) }
	byContent := func(module *code.Module) bool {
		return !neverGGML.MatchString(module.Name) && mentions(module, ggml.Marker)
	}
	return slices.ContainsFunc(space, byName) || slices.ContainsFunc(space, byContent)
}

func mentions(module *code.Module, text string) bool {
	object, _, err := module.Object()
	return err == nil && object.Mentions(text)
}

var (
	ggmlLibrary = regexp.MustCompile(`^libggml`)
	// neverGGML spares the search of common libraries, some of them huge.
	neverGGML = regexp.MustCompile(`^(ld-|lib(c|m|stdc\+\+|gcc_s)\.|lib(cu|nv|nccl|torch|c10|mkl|python|openblas|scipy|LLVM|triton))`)
)

// askOllama names the models that are in an Ollama store, and returns the claim of the server that
// started this runner. The server logs each request, so it is asked only until it has answered.
func (s *surveyor) askOllama(models []event.Model) *event.Claim {
	const remembered = 256
	var claim *event.Claim
	for i := range models {
		m := &models[i]
		if m.Role != event.MainModel || !engine.IsOllamaBlob(m.Path) {
			continue
		}
		if s.ollamaNames[m.Path] == nil {
			if len(s.ollamaNames) == remembered {
				clear(s.ollamaNames)
			}
			s.ollamaNames[m.Path] = engine.OllamaNames(s.files, m.Path)
		}
		names := s.ollamaNames[m.Path]
		if len(names) == 0 {
			continue
		}
		if !slices.Contains(names, s.claimed) && path.Base(process.Describe(s.parent).Executable) == "ollama" {
			s.claimed, claim = engine.OllamaClaim(s.parent, names)
		}
		m.Alias, m.AliasSource = names[0], "Ollama's manifest"
		if s.claimed != "" {
			m.Alias = s.claimed
		}
	}
	return claim
}
