package engine

import (
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// IsOllamaBlob reports whether a model file is in an Ollama store.
func IsOllamaBlob(file string) bool {
	return path.Base(path.Dir(file)) == "blobs" && strings.HasPrefix(path.Base(file), "sha256-")
}

// OllamaNames returns the names, as `ollama list` shows them, of the models made from a blob.
func OllamaNames(files *process.Files, blob string) []string {
	// A manifest is at manifests/HOST/NAMESPACE/MODEL/TAG.
	const depth, maxEntries = 4, 10000
	root := path.Join(blob, "../../manifests")
	level := []string{""}
	for range depth {
		var next []string
		for _, folder := range level {
			if directory, err := files.OpenDirectory(path.Join(root, folder)); err == nil {
				entries, _ := directory.Readdirnames(max(maxEntries-len(next), 1))
				_ = directory.Close()
				for _, entry := range entries {
					next = append(next, path.Join(folder, entry))
				}
			}
		}
		level = next
	}

	var names []string
	for _, manifest := range level {
		if listsLayer(files, path.Join(root, manifest), strings.Replace(path.Base(blob), "-", ":", 1)) {
			name := path.Dir(manifest) + ":" + path.Base(manifest)
			if short, official := strings.CutPrefix(name, "registry.ollama.ai/"); official {
				name = strings.TrimPrefix(short, "library/")
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func listsLayer(files *process.Files, manifest, digest string) bool {
	file, err := files.Open(manifest)
	if err != nil {
		return false
	}
	defer file.Close()
	var parsed struct{ Layers []struct{ Digest string } }
	_ = json.NewDecoder(io.LimitReader(file, maxAnswerBytes)).Decode(&parsed)
	return slices.Contains(parsed.Layers, struct{ Digest string }{digest})
}

// OllamaClaim asks the server which of the names it has loaded, and what it takes that to hold.
// The claim is nil if it lists none of them, or does not answer.
func OllamaClaim(server int, names []string) (name string, claim *event.Claim) {
	for _, m := range loadedModels(server) {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, m.Name) }) {
			return m.Name, m.claim()
		}
	}
	return "", nil
}

// OllamaSoleModel names the model of a server's only runner, for when its manifests may not be
// read. The claim is nil unless the server has exactly one model loaded.
func OllamaSoleModel(server int) (name string, claim *event.Claim) {
	loaded := loadedModels(server)
	if len(loaded) != 1 {
		return "", nil
	}
	return event.Clip(loaded[0].Name), loaded[0].claim()
}

type loadedModel struct {
	Name     string
	Size     uint64
	SizeVRAM uint64 `json:"size_vram"`
}

func (m loadedModel) claim() *event.Claim {
	return &event.Claim{Source: "Ollama's /api/ps", Bytes: m.Size, DeviceBytes: m.SizeVRAM}
}

// loadedModels gives none if the server does not answer.
func loadedModels(server int) []loadedModel {
	body, err := getFromAny(server, listeners(server), "/api/ps")
	var answer struct{ Models []loadedModel }
	if err != nil || json.Unmarshal(body, &answer) != nil {
		return nil
	}
	return answer.Models
}
