package tracer

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/engine"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

var inferenceProgram = regexp.MustCompile(`^(llama-(server|cli|bench|run|completion|mtmd-cli|embedding|perplexity)$|whisper-(server|cli)$|` +
	`ollama(_llama_server)?$|vllm$|VLLM::|sglang::|koboldcpp|llamafile|text-generation-|tritonserver$|mlx_lm)`)

// suggestsInference judges by a command line alone, which anyone may read.
func suggestsInference(arguments []string) bool {
	program := engine.Program(arguments)
	if program == "ollama" {
		// The rest are its clients.
		return slices.Contains(arguments, "serve") || slices.Contains(arguments, "runner")
	}
	return inferenceProgram.MatchString(program) || engine.IsServer(arguments) || modelArgument(arguments) != ""
}

// modelArgument returns the GGUF file that a command line gives as its model, or "".
func modelArgument(arguments []string) string {
	for flag, value := range event.Flags(arguments) {
		if (flag == "-m" || flag == "--model") && isGGUFPath(value) {
			return value
		}
	}
	return ""
}

func isGGUFPath(path string) bool {
	return strings.HasSuffix(path, ".gguf") || engine.IsOllamaBlob(filepath.ToSlash(path))
}

// withEngine adds to a process's bodies what its command line and its API tell of its model.
func withEngine(pid int, identity *event.Process, bodies []event.Body, files *process.Files) []event.Body {
	models := bodyOf[*event.Models](bodies)
	if models == nil {
		return bodies
	}
	// The file may be one that llmtrace is not allowed to open.
	if named := modelArgument(identity.Command); named != "" && mainModel(models) == nil {
		models.Files = append(models.Files, event.Model{Path: files.Resolve(named), Role: event.MainModel, Evidence: []string{event.OnCommandLine}})
	}
	main := mainModel(models)
	if main != nil && engine.IsOllamaBlob(main.Path) && isOllama(identity.Parent) {
		bodies = withSoleClaim(main, identity.Parent, bodies)
	}
	// Even a read-only request costs the server memory, and its own tensors are the better evidence.
	if main != nil && slices.Contains(main.Evidence, event.TensorsInMemory) {
		return bodies
	}
	served := engine.Ask(pid, process.Arguments(pid))
	if served == nil {
		return bodies
	}
	if served.Problem == "" {
		addServed(models, served, files)
	}
	return append(bodies, served)
}

// addServed counts an engine's answer as evidence for a known model, or makes it the main one if there is none.
func addServed(models *event.Models, served *event.Served, files *process.Files) {
	path := served.Path
	if isGGUFPath(path) {
		path = files.Resolve(path)
	}
	if i := slices.IndexFunc(models.Files, func(m event.Model) bool { return m.Path == path }); i >= 0 {
		models.Files[i].Evidence = append(models.Files[i].Evidence, event.EngineAPI)
	} else if mainModel(models) == nil {
		models.Files = append(models.Files, event.Model{
			Path: path, Role: event.MainModel, Alias: served.Name, AliasSource: served.Source, Evidence: []string{event.EngineAPI},
		})
	}
}

func mainModel(models *event.Models) *event.Model {
	if i := slices.IndexFunc(models.Files, func(m event.Model) bool { return m.Role == event.MainModel }); i >= 0 {
		return &models.Files[i]
	}
	return nil
}

// bodyOf returns the first body of a type, or nil.
func bodyOf[T event.Body](bodies []event.Body) (none T) {
	for _, body := range bodies {
		if found, is := body.(T); is {
			return found
		}
	}
	return none
}
