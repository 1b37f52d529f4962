//go:build linux

package tracer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/ggml"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/model"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/torch"
)

// surveyor looks at what one process holds now: the runtime's bookkeeping, the model files and the
// engine's claim. It uses no probe.
type surveyor struct {
	pid    int
	files  *process.Files
	models *model.Finder
	torch  torch.Reader
	ollama *ollamaRunner
}

func newSurveyor(pid, parent int, files *process.Files) *surveyor {
	return &surveyor{pid: pid, files: files, models: model.NewFinder(files), ollama: newOllamaRunner(parent, files)}
}

// survey returns nothing if the process ends meanwhile, since what was read may then be partial.
func (s *surveyor) survey(space code.Space, mappedEarlier []string) (bodies []event.Body) {
	defer contain(&bodies)
	mappings, err := process.ReadMappings(s.pid)
	if err == nil && len(mappings) == 0 {
		return nil
	}
	var censuses []*event.Census
	if err == nil {
		censuses, err = s.censuses(space, mappings)
	}
	if reason := whyUnreadable(err); reason != "" {
		bodies = append(bodies, &event.Gap{Reason: reason})
	} else if err != nil {
		return nil
	}

	clues := s.clues(mappings, mappedEarlier)
	if len(clues.Arguments) == 0 {
		return nil
	}
	models := s.findModels(space, clues, censuses)
	claim := s.ollama.name(models)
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

// whyUnreadable explains an error that will last. Any other means that the process has exited or
// run another program.
func whyUnreadable(err error) string {
	switch {
	case process.Denied(err):
		return "llmtrace may not read this process's memory; " +
			"with sudo, or CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, it would measure weights, KV cache and workspace from the runtime's own bookkeeping"
	case errors.Is(err, errors.ErrUnsupported):
		return "this kernel or sandbox lacks /proc/PID/pagemap or process_vm_readv, so the runtime's own bookkeeping cannot be read"
	}
	return ""
}

func (s *surveyor) clues(mappings process.Mappings, mappedEarlier []string) model.Clues {
	clues := model.Clues{Arguments: process.Arguments(s.pid), Open: process.OpenFiles(s.pid), MappedEarlier: mappedEarlier}
	for _, mapping := range mappings {
		if mayBeModel(mapping) {
			clues.Mapped = append(clues.Mapped, mapping.Path)
		}
	}
	return clues
}

func (s *surveyor) findModels(space code.Space, clues model.Clues, censuses []*event.Census) []event.Model {
	var regions []event.Region
	var facts map[string]string
	for _, census := range censuses {
		if census.Reader == event.GGML {
			regions = census.Regions
		} else {
			facts = census.Facts
		}
	}
	models := s.models.Find(clues, regions)
	if torch.Loaded(space) {
		models = append(models, s.models.FindFolders(clues, facts, process.Environment(s.pid))...)
	}
	return models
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
	pagemap, err := remote.OpenPagemap(thread)
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	memory := remote.Process(thread)
	untouched := remote.NewUntouched(memory, mappings, pagemap, s.files.OpenMapped)
	defer untouched.Close()
	heap := remote.NewHeap(remote.Guarded{Memory: untouched, Mappings: mappings}, mappings, pagemap)
	var censuses []*event.Census
	if withGGML {
		censuses = append(censuses, ggml.Census(heap))
	}
	if census := s.torchCensus(space, heap); census != nil {
		censuses = append(censuses, census)
	}
	if err := checkReadable(memory, mappings); err != nil {
		return nil, err
	}
	return censuses, nil
}

// checkReadable follows a census. Its readers take unreadable memory for garbage, so they would find
// nothing in a process that has gone, and not say so.
func checkReadable(memory remote.Process, mappings process.Mappings) error {
	_, err := memory.ReadAt(make([]byte, 1), int64(mappings.InUse()))
	return err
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
