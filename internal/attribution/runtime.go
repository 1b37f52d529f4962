package attribution

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

const unknownRuntime = "unknown"

// runtimeRule recognises a runtime, and returns its evidence or "".
type runtimeRule struct {
	name     string
	evidence func(*process) string
	// onGGML runtimes take llama.cpp's flags, or close kin of them.
	onGGML bool
}

// runtimeRules are tried in order, so a runtime comes before those that it is built on.
var runtimeRules = []runtimeRule{
	{"ollama", byProgram("ollama"), true},
	{"whisper.cpp", either(byLibrary("libwhisper"), byProgram("whisper-")), true},
	{"llama-cpp-python", both(byLibrary("libllama"), byProgram("python")), true},
	{"llama.cpp", either(byLibrary("libllama"), byProgram("llama-")), true},
	{"ggml", byReader(event.GGML), true},
}

func byProgram(prefix string) func(*process) string {
	return func(p *process) string {
		program := p.Executable
		if program == "" && len(p.Command) > 0 {
			program = p.Command[0]
		}
		if !strings.HasPrefix(path.Base(program), prefix) {
			return ""
		}
		return "the program " + path.Base(program)
	}
}

func byLibrary(prefix string) func(*process) string {
	return func(p *process) string {
		if !p.hasLibrary(prefix) {
			return ""
		}
		return prefix + " is loaded"
	}
}

func byReader(reader event.Reader) func(*process) string {
	return func(p *process) string {
		if _, read := p.problems[reader]; !read {
			return ""
		}
		return string(reader) + " is linked in"
	}
}

func either(first, second func(*process) string) func(*process) string {
	return func(p *process) string { return cmp.Or(first(p), second(p)) }
}

func both(first, second func(*process) string) func(*process) string {
	return func(p *process) string {
		if first(p) == "" || second(p) == "" {
			return ""
		}
		return first(p) + " in " + second(p)
	}
}

func (p *process) hasLibrary(prefix string) bool {
	return slices.ContainsFunc(p.setup.Libraries, func(library string) bool { return strings.HasPrefix(path.Base(library), prefix) })
}

func (p *process) runtime() Runtime {
	r := Runtime{Name: unknownRuntime, Libraries: p.setup.Libraries, Settings: p.pythonSettings(p.setup.Environment)}
	for _, rule := range slices.Concat(runtimeRules, pythonRules) {
		if r.Source = rule.evidence(p); r.Source != "" {
			r.Name = rule.name
			break
		}
	}
	if r.Name == unknownRuntime && p.served != nil {
		r.Name, r.Source = p.served.Engine, "its command line"
	}
	return r
}

func (r Runtime) onGGML() bool {
	return slices.ContainsFunc(runtimeRules, func(rule runtimeRule) bool { return rule.name == r.Name && rule.onGGML })
}

// flag returns the last value given to any of the flags, or else that of an environment variable.
func (p *process) flag(variable string, names ...string) string {
	return event.FlagValue(p.Command, p.setup.Environment[variable], names...)
}

// hasSwitch reports whether any of the flags is on the command line.
func (p *process) hasSwitch(names ...string) bool {
	return slices.ContainsFunc(p.Command, func(argument string) bool { return slices.Contains(names, argument) })
}
