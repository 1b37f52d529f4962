package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution/layout"
)

// Limits that keep every product within 63 bits.
const (
	MaxContext   = 1 << 27
	maxSequences = 1 << 12
	maxLayers    = 1 << 12
	maxHeads     = 1 << 10
	maxWidth     = 1 << 20
	maxState     = 1 << 30
	maxElements  = 1 << 48
)

// The runtimes whose flags are known.
const (
	llamaCpp     = "llama.cpp"
	llamaPython  = "llama-cpp-python"
	ollama       = "ollama"
	vllm         = "vllm"
	sglang       = "sglang"
	transformers = "transformers"
)

// Settings are what a projection assumes.
type Settings struct {
	Runtime string `json:"runtime"`
	Weights string `json:"weights,omitempty"`
	// KVType is one type, or that of the keys, a slash and that of the values.
	KVType string `json:"kv_type"`
	// Context counts tokens over all sequences. It is 0 where it is not known.
	Context   int64 `json:"context,omitempty"`
	Sequences int64 `json:"sequences"`
	// Unified is set when llama.cpp's sequences share their cells.
	Unified bool `json:"kv_unified,omitempty"`
	// fillsBudget is set when Context is whatever fits in the memory that the engine has now.
	fillsBudget bool
}

func (s Settings) onGGML() bool {
	return s.Runtime == llamaCpp || s.Runtime == ollama || s.Runtime == llamaPython
}

func (s Settings) paged() bool { return s.Runtime == vllm || s.Runtime == sglang }

func (s Settings) cacheTypes() (keys, values string) {
	keys, values, _ = strings.Cut(s.KVType, "/")
	return keys, cmp.Or(values, keys)
}

// streams is how many shares the context is divided into.
func (s Settings) streams() int64 {
	if s.Unified {
		return 1
	}
	return s.Sequences
}

// Request is what the user asked. A zero field keeps the target's own setting.
type Request struct {
	Weights, KVType    string
	Context, Sequences int64
	Unified            bool
	// Fit is the memory to fit into, and Reserve how much of it to leave for what is not projected.
	Fit, Reserve int64
}

var (
	weightAliases = map[string]string{
		"Q5_K": "Q5_K_M", "Q4_K": "Q4_K_M", "Q3_K": "Q3_K_M", "Q8": "Q8_0", "FP16": "F16", "FLOAT16": "F16", "BFLOAT16": "BF16",
		"W8A8": "INT8", "W4A16": "GPTQ", "BITSANDBYTES": "NF4",
	}
	cacheAliases = map[string]string{
		"fp16": "f16", "float16": "f16", "half": "f16", "bfloat16": "bf16", "fp32": "f32", "float32": "f32", "float": "f32",
		"fp8_e4m3": "fp8", "fp8_e5m2": "fp8", "fp8_inc": "fp8", "q8": "q8_0", "q4": "q4_0",
	}
)

func canonicalCacheType(name string) string {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
	return cmp.Or(cacheAliases[name], name)
}

func joinCacheTypes(keys, values string) string {
	return strings.Join(slices.Compact([]string{canonicalCacheType(keys), canonicalCacheType(values)}), "/")
}

func (s *Subject) settle(r Request) (Settings, error) {
	asked := s.current
	if r.Context < 0 || r.Context > MaxContext || r.Sequences < 0 || r.Sequences > maxSequences {
		return asked, fmt.Errorf("at most %d tokens and %d sequences can be planned; ask for fewer", MaxContext, maxSequences)
	}
	if r.Weights != "" {
		name := strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(r.Weights)), "-", "_")
		name = cmp.Or(weightAliases[name], name)
		if name == "MXFP4" && asked.onGGML() {
			name = mxfp4MoE
		}
		if mixes[name] == "" && !slices.Contains(schemes, name) {
			return asked, fmt.Errorf("%q is no weight format; use one of %s", r.Weights, strings.Join(slices.Concat(schemes, slices.Sorted(maps.Keys(mixes))), ", "))
		}
		asked = asked.withWeights(name)
	}
	if r.KVType != "" {
		keys, values := Settings{KVType: r.KVType}.cacheTypes()
		if !slices.Contains(layout.CacheTypes, canonicalCacheType(keys)) || !slices.Contains(layout.CacheTypes, canonicalCacheType(values)) {
			return asked, fmt.Errorf("%q is no cache type; use one of %s, or two such as q8_0/q4_0", r.KVType, strings.Join(layout.CacheTypes, ", "))
		}
		asked = asked.withKVType(joinCacheTypes(keys, values))
	}
	if r.Context > 0 {
		asked.Context, asked.fillsBudget = r.Context, false
	}
	if r.Sequences > 0 {
		asked.Sequences, asked.Unified = r.Sequences, false
	}
	asked.Unified = asked.Unified || r.Unified
	return asked, nil
}

// in moves to a runtime of the wanted family, unless the settings are in one.
func (s Settings) in(ggml bool) Settings {
	switch {
	case ggml == s.onGGML():
		return s
	case ggml:
		s.Runtime = llamaCpp
	default:
		s.Runtime = vllm
	}
	s.KVType, s.Unified, s.fillsBudget = "f16", false, false
	return s
}

func (s Settings) withWeights(name string) Settings {
	if !isPlain(name) {
		s = s.in(mixes[name] != "")
	}
	s.Weights = name
	return s
}

func (s Settings) withKVType(name string) Settings {
	if strings.Contains(name, "q") || strings.Contains(name, "fp8") {
		s = s.in(strings.Contains(name, "q"))
	}
	if name == "fp8" && s.Runtime == transformers {
		s.Runtime = vllm
	}
	s.KVType = name
	return s
}

func isPlain(weights string) bool { return weights == "F32" || weights == "F16" || weights == "BF16" }
