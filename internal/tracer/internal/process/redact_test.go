package process

import (
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

func TestRedact(t *testing.T) {
	// Arguments are separated by bars.
	for given, want := range map[string]string{
		"llama-server|-m|/m/a.gguf|-c|4096|-ngl|-1|-ctk|q8_0|--no-mmap": "llama-server -m /m/a.gguf -c 4096 -ngl -1 -ctk q8_0 --no-mmap",
		"s|--api-key|sk-1|--api-key=sk-2|--hf-token|123|--port|80":      "s --api-key … --api-key=… --hf-token … --port 80",
		"s|--api-key|--looks-like-a-flag|-p|-dash":                      "s --api-key … -p …",
		"s|-p|a prompt|--system-prompt|serve|--unknown|word":            "s -p … --system-prompt … --unknown …",
		"s|-psecretpassword|-- a prompt":                                "s … …",
		"s|--model|https://user:pass@host/m.gguf":                       "s --model …",
		"sh|-c|API_KEY=x llama-server":                                  "sh -c …",
		"ollama|run|llama3|why is the sky blue":                         "ollama run … …",
		"python3|app.py|--gpu-memory-utilization|0.9":                   "python3 app.py --gpu-memory-utilization 0.9",
		"vllm serve --api-key sk-3||":                                   "vllm serve --api-key …",
		"s|--no-cache-prompt|-c|4096|--verbose-prompt|a prompt":         "s --no-cache-prompt -c 4096 --verbose-prompt …",
		"s|--model|my model.gguf":                                       "s --model my model.gguf",
	} {
		if got := strings.Join(Redact(strings.Split(given, "|")), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}

func TestSettingsKeepOnlyListedVariables(t *testing.T) {
	got := Settings([]string{"HF_TOKEN=x", "LLAMA_ARG_API_KEY=x", "CUDA_VISIBLE_DEVICES_TOKEN=x", "CUDA_VISIBLE_DEVICES=1,0"})
	if len(got) != 1 || got["CUDA_VISIBLE_DEVICES"] != "1,0" {
		t.Errorf("got %v", got)
	}
}

func TestLongValuesAreCut(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	want := long[:event.MaxTextBytes] + Redacted
	if got := Redact([]string{long, "--model", long}); got[0] != want || got[2] != want {
		t.Errorf("the arguments have %d and %d bytes", len(got[0]), len(got[2]))
	}
	if got := Settings([]string{"RANK=" + long})["RANK"]; got != want {
		t.Errorf("the variable has %d bytes", len(got))
	}
}
