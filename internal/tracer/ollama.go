package tracer

import (
	"slices"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/engine"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// ollamaRunner names the models of a process that may be one of Ollama's runners, whose model files
// are called by their digests.
type ollamaRunner struct {
	parent int
	files  *process.Files
	// names caches what the manifests call each blob.
	names map[string][]string
	// loadedAs is the one of those names that the server has listed as loaded.
	loadedAs string
}

func newOllamaRunner(parent int, files *process.Files) *ollamaRunner {
	return &ollamaRunner{parent: parent, files: files, names: map[string][]string{}}
}

// name sets the aliases of the models that are in an Ollama store, and returns the claim of the
// server that started this runner. The server logs each request, so it is asked only until it has answered.
func (r *ollamaRunner) name(models []event.Model) (claim *event.Claim) {
	for i := range models {
		m := &models[i]
		if m.Role != event.MainModel || !engine.IsOllamaBlob(m.Path) {
			continue
		}
		names := r.namesOf(m.Path)
		if len(names) == 0 {
			continue
		}
		if !slices.Contains(names, r.loadedAs) && isOllama(r.parent) {
			r.loadedAs, claim = engine.OllamaClaim(r.parent, names)
		}
		m.Alias, m.AliasSource = names[0], "Ollama's manifest"
		if r.loadedAs != "" {
			m.Alias = r.loadedAs
		}
	}
	return claim
}

func (r *ollamaRunner) namesOf(blob string) []string {
	const remembered = 256
	if r.names[blob] == nil {
		if len(r.names) == remembered {
			clear(r.names)
		}
		r.names[blob] = engine.OllamaNames(r.files, blob)
	}
	return r.names[blob]
}

// isOllama goes by the command line too, since another user's executable may not be read.
func isOllama(pid int) bool {
	described := process.Describe(pid)
	return engine.Program([]string{described.Executable}) == "ollama" || engine.Program(described.Command) == "ollama"
}

// withSoleClaim asks the server of a runner that has no claim yet, as when its manifests may not be
// read. The answer is known to be about this runner only if the server has no other.
func withSoleClaim(m *event.Model, server int, bodies []event.Body) []event.Body {
	if bodyOf[*event.Claim](bodies) == nil {
		if family, _ := process.Tree(server); len(family) != 2 {
			return bodies
		}
		name, claim := engine.OllamaSoleModel(server)
		// A name from the manifests is the file's for certain, and the server's must agree with it.
		if claim == nil || m.Alias != "" && m.Alias != name {
			return bodies
		}
		m.Alias, m.AliasSource = name, "Ollama's /api/ps, which lists one model for its one runner"
		bodies = append(bodies, claim)
	}
	m.Evidence = append(m.Evidence, event.EngineAPI)
	return bodies
}
