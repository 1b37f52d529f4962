package process

import (
	"regexp"
	"strings"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Redacted stands for an argument that was left out.
const Redacted = "…"

const maxArguments = 256

var (
	flagName      = regexp.MustCompile(`^(-[a-zA-Z][a-z]{0,4}|--[a-z][a-z0-9_.-]{0,48})$`)
	sensitiveFlag = regexp.MustCompile(`(?i)^-(p|r|e|sys|hft)$|key|token$|secret|pass|auth|cred|pin$|prompt$|prefix$|suffix$|seed`)
	// switchFlag matches llama.cpp's flags that look sensitive and take no value. What follows one is another flag.
	switchFlag = regexp.MustCompile(`^--(no-)?(cache|display|verbose)-prompt$`)
	// settingFlag matches the flags whose values bear on memory and hold nothing private.
	settingFlag = regexp.MustCompile(`^-(m|md|mm|hf|ctk|ctv|ctkd|ctvd|fa|sm|ts|dev|ot|ngl|fit)$|` +
		`^--(model|model[-_]path|model-draft|mmproj|lora|hf-repo|cache-type-[kv]|flash-attn|split-mode|tensor-split|device|` +
		`override-tensor|(n-)?gpu-layers|fit|dtype|quantization|kv-cache-(dtype|type)|max-model-len|load-format)$`)
	setting    = regexp.MustCompile(`^[\w./,=+*|()\[\]\\^$:~-]+$`)
	number     = regexp.MustCompile(`^-?\d{1,7}(\.\d{1,4})?$`)
	programArg = regexp.MustCompile(`^(serve|runner|run|server|[\w./-]+\.(py|sh|gguf)|/[\w./-]*/bin/[\w.-]+)$`)
)

// Redact keeps of a command line only what is known to be harmless: the program, the names of
// flags, and the values that are small numbers, model files or memory settings. Anything else
// could be a prompt or a secret.
func Redact(arguments []string) []string {
	// A process that sets its title has its whole command line in the first argument.
	if words := strings.Fields(arguments[0]); len(words) > 1 && strings.Join(arguments[1:], "") == "" {
		arguments = words
	}
	kept := []string{event.Clip(arguments[0])}
	flag := ""
	for _, argument := range arguments[1:] {
		if len(kept) == maxArguments {
			return append(kept, Redacted)
		}
		name, value, joined := strings.Cut(argument, "=")
		switch {
		case argument == "":
			continue
		case sensitiveFlag.MatchString(flag):
			kept, flag = append(kept, Redacted), ""
		case switchFlag.MatchString(argument):
			kept, flag = append(kept, argument), ""
		case flagName.MatchString(name) && joined:
			kept, flag = append(kept, name+"="+redactValue(name, value)), ""
		case flagName.MatchString(name):
			kept, flag = append(kept, name), name
		default:
			kept, flag = append(kept, redactValue(flag, argument)), ""
		}
	}
	return kept
}

func redactValue(flag, value string) string {
	harmless := programArg.MatchString(value) ||
		settingFlag.MatchString(flag) && strings.HasSuffix(value, ".gguf") && !strings.Contains(value, "://") ||
		flag != "" && number.MatchString(value) ||
		settingFlag.MatchString(flag) && setting.MatchString(value) && !strings.Contains(value, "://")
	if harmless && !sensitiveFlag.MatchString(flag) {
		return event.Clip(value)
	}
	return Redacted
}

var recordedVariable = regexp.MustCompile(`^(CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|MODULE_LOADING)|` +
	`(HIP|ROCR)_VISIBLE_DEVICES|` +
	`PYTORCH_(CUDA_)?ALLOC_CONF|PYTORCH_NO_CUDA_MEMORY_CACHING|CUBLAS_WORKSPACE_CONFIG|(LOCAL_)?RANK|WORLD_SIZE|` +
	`GGML_CUDA_(ENABLE_UNIFIED_MEMORY|NO_PINNED|DISABLE_GRAPHS)|` +
	`LLAMA_ARG_(MODEL|CTX_SIZE|N_GPU_LAYERS|CACHE_TYPE_[KV]|N_PARALLEL|U?BATCH|FLASH_ATTN)|` +
	`OLLAMA_(NUM_PARALLEL|KV_CACHE_TYPE|CONTEXT_LENGTH|FLASH_ATTENTION|GPU_OVERHEAD|MAX_LOADED_MODELS|NEW_ENGINE))$`)

// Settings keeps of an environment only the variables that steer devices and allocators.
func Settings(environment []string) map[string]string {
	settings := map[string]string{}
	for _, variable := range environment {
		if name, value, _ := strings.Cut(variable, "="); recordedVariable.MatchString(name) {
			settings[name] = event.Clip(value)
		}
	}
	return settings
}
