package model

import (
	"cmp"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

var (
	hubID   = regexp.MustCompile(`^[\w.-]+(/[\w.-]+)?$`)
	hubBlob = regexp.MustCompile(`^(.*/models--[^/]+)/blobs/[0-9a-f]+$`)
)

// FindFolders lists the models in Transformers' format that a process uses, the best supported
// first. facts are those of its census, and environment serves to find the Hugging Face cache.
func (f *Finder) FindFolders(clues Clues, facts map[string]string, environment []string) []event.Model {
	var models []event.Model
	add := func(folder, evidence string) {
		models = withEvidence(models, folder, evidence, func() *event.Model { return f.folder(folder) })
	}
	named := func(name, evidence string) {
		if name == "" {
			return
		}
		add(f.resolveFolder(name), evidence)
		if hubID.MatchString(name) {
			add(f.snapshot(path.Join(hubCache(environment), "models--"+strings.ReplaceAll(name, "/", "--"))), evidence)
		}
	}

	inMemory := cmp.Or(facts["vllm.ModelConfig.model"], facts["sglang.ModelConfig.model_path"], facts["transformers.PreTrainedModel.name_or_path"])
	if named(inMemory, event.NamedInMemory); len(models) == 0 {
		models = fromFacts(inMemory, facts)
	}
	for flag, value := range event.Flags(clues.Arguments) {
		// In "vllm serve --model=NAME" what follows serve is a flag.
		if flag == "--model" || flag == "--model-path" || flag == "serve" && !strings.HasPrefix(value, "-") {
			named(value, event.OnCommandLine)
		}
	}
	for _, file := range clues.Mapped {
		if match := hubBlob.FindStringSubmatch(file); match != nil {
			add(f.snapshot(match[1]), event.MappedFile)
		} else if strings.HasSuffix(file, ".safetensors") {
			add(path.Dir(file), event.MappedFile)
		}
	}
	return models
}

// fromFacts describes a model that was built in memory, or whose folder is gone.
func fromFacts(name string, facts map[string]string) []event.Model {
	const prefix = "transformers.PreTrainedModel.config."
	architecture := facts[prefix+"model_type"]
	if name == "" && architecture == "" {
		return nil
	}
	context, _ := strconv.Atoi(facts[prefix+"max_position_embeddings"])
	return []event.Model{{
		Path: name, Name: cmp.Or(name, architecture), Role: event.MainModel, Evidence: []string{event.NamedInMemory},
		Source: "the model's configuration in memory", Architecture: architecture, TrainedContext: context,
	}}
}

func (f *Finder) resolveFolder(name string) string { return path.Clean(f.files.Resolve(name)) }

// folder remembers only what it has found whole, since a download may be under way.
func (f *Finder) folder(folder string) *event.Model {
	const maxRemembered = 64
	if f.folders[folder] != nil || folder == "" {
		return f.folders[folder]
	}
	m := readFolder(f.files, folder)
	if m != nil && m.LayerBytes != nil && len(f.folders) < maxRemembered {
		f.folders[folder] = m
	}
	return m
}

// snapshot returns the folder of a cached repository's main revision, or "".
func (f *Finder) snapshot(repository string) string {
	file, err := f.files.Open(path.Join(repository, "refs", "main"))
	if err != nil {
		return ""
	}
	defer file.Close()
	revision, _ := io.ReadAll(io.LimitReader(file, 64))
	return path.Join(repository, "snapshots", strings.TrimSpace(string(revision)))
}

func hubCache(environment []string) string {
	under := func(variable string, rest ...string) string {
		for _, entry := range environment {
			if value, found := strings.CutPrefix(entry, variable+"="); found && value != "" {
				return path.Join(value, path.Join(rest...))
			}
		}
		return ""
	}
	return cmp.Or(under("HF_HUB_CACHE"), under("HF_HOME", "hub"), under("XDG_CACHE_HOME", "huggingface", "hub"),
		under("HOME", ".cache", "huggingface", "hub"), "/root/.cache/huggingface/hub")
}
