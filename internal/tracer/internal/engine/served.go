package engine

import (
	"encoding/json"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// api is one engine's way of telling what it serves.
type api struct {
	engine, path string
	// defaultPort is set for an engine that has other listeners too, such as torch.distributed's,
	// which an HTTP request could upset. It is then asked on its HTTP port alone.
	defaultPort string
	parse       func(answer []byte, into *event.Served) error
}

var (
	llamaServer = &api{"llama.cpp", "/props", "", parseProps}
	vllm        = &api{"vllm", "/v1/models", "8000", parseModels}
	sglang      = &api{"sglang", "/v1/models", "30000", parseModels}

	apiOfProgram = map[string]*api{"llama-server": llamaServer, "vllm": vllm}
	apiOfModule  = map[string]*api{"vllm.entrypoints.openai.api_server": vllm, "sglang.launch_server": sglang}
)

// Program returns the name of the program or Python script that a command line runs.
func Program(arguments []string) string {
	name := func(argument string) string {
		return strings.TrimSuffix(path.Base(strings.ReplaceAll(argument, `\`, "/")), ".exe")
	}
	if len(arguments) == 0 {
		return ""
	}
	if len(arguments) > 1 && strings.HasPrefix(strings.ToLower(name(arguments[0])), "python") && !strings.HasPrefix(arguments[1], "-") {
		return name(arguments[1])
	}
	return name(arguments[0])
}

func apiOf(arguments []string) *api {
	program := Program(arguments)
	if strings.HasPrefix(strings.ToLower(program), "python") {
		return apiOfModule[event.FlagValue(arguments, "", "-m")]
	}
	if program == "vllm" && !slices.Contains(arguments, "serve") {
		return nil
	}
	return apiOfProgram[program]
}

// IsServer reports whether a command line is that of a server which Ask knows.
func IsServer(arguments []string) bool { return apiOf(arguments) != nil }

func (a *api) addresses(pid int, arguments []string) []netip.AddrPort {
	addresses := listeners(pid)
	if a.defaultPort != "" {
		port := event.FlagValue(arguments, a.defaultPort, "--port")
		addresses = slices.DeleteFunc(addresses, func(address netip.AddrPort) bool { return strconv.Itoa(int(address.Port())) != port })
	}
	return addresses
}

// Ask returns what the process says it serves, or nil if its command line is no known server's.
func Ask(pid int, arguments []string) *event.Served {
	a := apiOf(arguments)
	if a == nil {
		return nil
	}
	served := &event.Served{Engine: a.engine, Source: "GET " + a.path}
	answer, err := getFromAny(pid, a.addresses(pid, arguments), a.path)
	if err == nil {
		err = a.parse(answer, served)
	}
	if err != nil {
		return &event.Served{Engine: a.engine, Problem: "its API told nothing: " + err.Error()}
	}
	served.Name, served.Path = event.Clip(served.Name), event.Clip(served.Path)
	return served
}

var errNoModel = errors.New("the answer names no model")

func parseProps(answer []byte, into *event.Served) error {
	var props struct {
		Path     string `json:"model_path"`
		Alias    string `json:"model_alias"`
		Slots    uint16 `json:"total_slots"`
		Settings struct {
			Context uint32 `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	// A router, which holds no model itself, answers "none".
	if json.Unmarshal(answer, &props) != nil || props.Path == "" || props.Path == "none" {
		return errNoModel
	}
	into.Name, into.Path, into.Sequences, into.SequenceTokens = props.Alias, props.Path, int(props.Slots), int(props.Settings.Context)
	return nil
}

func parseModels(answer []byte, into *event.Served) error {
	var list struct {
		Data []struct {
			ID, Root string
			Longest  uint32 `json:"max_model_len"`
		}
	}
	if json.Unmarshal(answer, &list) != nil || len(list.Data) == 0 || list.Data[0].ID == "" {
		return errNoModel
	}
	into.Name, into.Path, into.SequenceTokens = list.Data[0].ID, list.Data[0].Root, int(list.Data[0].Longest)
	return nil
}
