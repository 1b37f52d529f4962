package plan

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
	"github.com/llmtrace/llmtrace/internal/event"
)

const (
	gib = 1 << 30
	// llama3Token is what Llama 3 8B caches for a token in 16 bits.
	llama3Token = 32 * 2 * 8 * 128 * 2
)

func config(family string, numbers map[string]int64, layerTypes ...string) *event.Model {
	b := &event.Blueprint{
		Format: event.Safetensors, Numbers: map[string][]int64{},
		Words: map[string][]string{"model_type": {family}, "dtype": {"bfloat16"}, "layer_types": layerTypes},
	}
	for key, value := range numbers {
		b.Numbers[key] = []int64{value}
	}
	return &event.Model{Name: family, Blueprint: b}
}

// llama3 has the hyperparameters that Meta publishes for Llama 3.1 8B.
func llama3() *Subject {
	return FromFile(config("llama", map[string]int64{
		"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256,
		"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
	}))
}

// servedByVLLM puts llama3 on a GPU of 80 GiB, with a pool of 50.
func servedByVLLM() *Subject {
	s := llama3()
	measured := func(bytes int64) attribution.Figure {
		return attribution.Figure{Bytes: &bytes, Basis: attribution.Measured}
	}
	weights := s.weights(s.current).Value()
	s.live = &measurement{
		Classes: Classes{measured(weights), measured(50 * gib), measured(gib)}, modelBytes: weights,
		gpus: 1, besides: gib / 2, capacity: 80 * gib, share: 0.9, longestSequence: 131072,
	}
	s.current.fillsBudget = true
	s.current = s.project(s.current).Settings
	return s
}

func mustMake(t *testing.T, s *Subject, r Request) *Plan {
	t.Helper()
	p, err := s.Make(r)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func optionNamed(t *testing.T, p *Plan, name string) Option {
	t.Helper()
	i := slices.IndexFunc(p.Options, func(o Option) bool { return o.Name == name })
	if i < 0 {
		t.Fatalf("there is no option %q", name)
	}
	return p.Options[i]
}

func TestCachesOfCheckpoints(t *testing.T) {
	const tokens = 8192
	for _, c := range []struct {
		name, family string
		numbers      map[string]int64
		layerTypes   []string
		elements     int64
	}{
		{"grouped queries", "llama", map[string]int64{"num_key_value_heads": 2}, nil, 4 * tokens * 2 * 2 * 64},
		{"a head size of its own", "qwen3", map[string]int64{"num_key_value_heads": 2}, nil, 4 * tokens * 2 * 2 * 128},
		{"a window that is off", "qwen2", map[string]int64{"sliding_window": 1024, "use_sliding_window": 0}, nil, 4 * tokens * 2 * 8 * 64},
		{"a window throughout", "mistral", map[string]int64{"sliding_window": 1024}, nil, 4 * 1024 * 2 * 8 * 64},
		{"a window in every other layer", "gpt_oss", nil, nil, 2 * (tokens + 128) * 2 * 8 * 64},
		{"latent attention", "deepseek_v3", map[string]int64{"kv_lora_rank": 512, "qk_rope_head_dim": 64}, nil, 4 * tokens * 576},
		{"convolutions", "lfm2", map[string]int64{"conv_L_cache": 3}, []string{"conv", "conv", "full_attention", "conv"}, tokens*2*8*64 + 3*2*512},
		{"linear attention", "qwen3_next", map[string]int64{
			"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 16, "linear_conv_kernel_dim": 4,
		}, nil, tokens*2*8*256 + 3*(3*(2*64+64)+64*32)},
	} {
		numbers := map[string]int64{"num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8}
		maps.Copy(numbers, c.numbers)
		if got := mustMake(t, FromFile(config(c.family, numbers, c.layerTypes...)), Request{Context: tokens}).Classes.KVCache; got.Value() != 2*c.elements {
			t.Errorf("%s: got %d (%s%s), want %d", c.name, got.Value(), got.Source, got.Reason, 2*c.elements)
		}
	}
}

// The size is that of the cache which Transformers 5.17 made for this configuration.
func TestTransformersKeepsRecurrentStateIn32Bits(t *testing.T) {
	s := FromFile(config("qwen3_next", map[string]int64{
		"num_hidden_layers": 4, "hidden_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2, "linear_conv_kernel_dim": 4,
		"linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
	}))
	s.current.Runtime = transformers
	if got := mustMake(t, s, Request{Context: 256}).Classes.KVCache.Value(); got != 7012352 {
		t.Errorf("the cache is %d", got)
	}
}

func TestTheVerdictNamesTheBottleneck(t *testing.T) {
	for _, c := range []struct {
		request           Request
		bottleneck, words string
	}{
		{Request{Context: 4096}, "weights", "AWQ gains"},
		{Request{Context: 4096, Weights: "Q4_K_M"}, "weights", "already Q4_K_M"},
		{Request{Context: 4096, Weights: "Q2_K"}, "weights", "no further quantisation"},
		{Request{Weights: "Q4_K_M"}, "kv_cache", "weight quantisation will not fix it"},
	} {
		if v := mustMake(t, llama3(), c.request).Verdict; v.Bottleneck != c.bottleneck || !strings.Contains(v.Message, c.words) {
			t.Errorf("%+v gives %+v", c.request, v)
		}
	}
}

func TestSmallerWeightsEnlargeVLLMsPool(t *testing.T) {
	now, p := mustMake(t, servedByVLLM(), Request{}), mustMake(t, servedByVLLM(), Request{Weights: "fp8"})
	freed := now.Classes.Weights.Value() - p.Classes.Weights.Value()
	if p.Total.Value() != now.Total.Value() || p.Change.Saving.Value() != 0 || *p.Change.TokensGained != freed/llama3Token/16*16 {
		t.Errorf("%d bytes less of weights save %d and gain %d tokens", freed, p.Change.Saving.Value(), *p.Change.TokensGained)
	}
	if want := "unless --gpu-memory-utilization drops: FP8 gains 53,216 tokens, or keeps those it has at 0.82"; !strings.Contains(p.Verdict.Message, want) {
		t.Errorf("the verdict is %q", p.Verdict.Message)
	}
	if gained := *optionNamed(t, now, "KV fp8").TokensGained; gained != 50*gib/llama3Token {
		t.Errorf("a cache of 8 bits gains %d tokens", gained)
	}
	small := mustMake(t, servedByVLLM(), Request{Context: 32768}).Change
	if small.Saving.Value() != 50*gib-32768*llama3Token || small.Flag != "--max-model-len 32768 --num-gpu-blocks-override 2048" {
		t.Errorf("a smaller pool saves %d by %q", small.Saving.Value(), small.Flag)
	}
}

func TestTensorParallelismRepeatsHeadsThatItCannotDivide(t *testing.T) {
	s := FromFile(config("qwen2", map[string]int64{
		"num_hidden_layers": 4, "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 1024, "num_attention_heads": 8, "num_key_value_heads": 2,
	}))
	p := mustMake(t, s, Request{Context: 4096})
	two, eight := optionNamed(t, p, "tensor parallel 2").Classes, optionNamed(t, p, "tensor parallel 8").Classes
	if half := p.Classes.KVCache.Value() / 2; two.KVCache.Value() != half || eight.KVCache.Value() != half {
		t.Errorf("a rank caches %d of two and %d of eight, want %d", two.KVCache.Value(), eight.KVCache.Value(), half)
	}
	if !within(two.Weights.Value(), p.Classes.Weights.Value()/2, 0.001) || eight.Weights.Value() <= p.Classes.Weights.Value()/8 {
		t.Errorf("a rank holds %d of two and %d of eight, of %d", two.Weights.Value(), eight.Weights.Value(), p.Classes.Weights.Value())
	}
}

func TestTheLongestContextFitsAndALongerOneDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.SampledFrom([]func() *Subject{llama3, servedByVLLM}).Draw(t, "subject")()
		r := Request{
			Fit: rapid.Int64Range(gib, 40*gib).Draw(t, "fit"), Reserve: rapid.Int64Range(0, gib).Draw(t, "reserve"),
			Weights: rapid.SampledFrom([]string{"", "awq", "q4_k_m"}).Draw(t, "weights"),
		}
		p, _ := s.Make(r)
		room, longest := r.Fit-p.Fit.Reserved.Value(), int64(0)
		for _, o := range []*Option{p.Fit.Longest, p.Fit.Best} {
			if o != nil && o.Total.Value() > room {
				t.Fatalf("%s takes %d of %d", o.Name, o.Total.Value(), room)
			}
		}
		if p.Fit.Longest != nil {
			longest = p.Fit.Longest.Settings.Context
		}
		r.Context = longest + layout.CellPadding
		if longer, _ := s.Make(r); longest != s.trained && longer.Total.Value() <= room {
			t.Fatalf("%d tokens fit too", r.Context)
		}
	})
}

func TestFitGivesUpPrecisionLast(t *testing.T) {
	for size, want := range map[int64]string{40 * gib: "BF16 bf16", 24 * gib: "BF16 fp8", 17 * gib: "FP8 fp8", 14 * gib: "AWQ fp8"} {
		if got := mustMake(t, llama3(), Request{Fit: size}).Fit.Best.Settings; got.Weights+" "+got.KVType != want {
			t.Errorf("%d GiB gives %+v, want %s", size/gib, got, want)
		}
	}
	if fit := mustMake(t, llama3(), Request{Fit: 3 * gib, Weights: "Q4_K_M", Context: 4096}).Fit; fit.Best != nil || !strings.Contains(fit.Message, "18 of 32 layers do (-ngl 19)") {
		t.Errorf("too little memory gives %q", fit.Message)
	}
}

// A blueprint comes from a header or a recording, either of which may hold anything.
func TestAnyBlueprintGivesSizesOrReasons(t *testing.T) {
	keys := strings.Fields(`block_count context_length embedding_length expert_count attention.head_count attention.head_count_kv
		attention.key_length attention.sliding_window attention.sliding_window_pattern ssm.inner_size ssm.state_size ssm.conv_kernel
		num_hidden_layers hidden_size intermediate_size vocab_size num_attention_heads num_key_value_heads head_dim sliding_window
		max_position_embeddings kv_lora_rank quant_bits attn_layer_period mamba_expand mamba_d_conv`)
	number := rapid.SampledFrom([]int64{-1, 0, 1, 2, 8, 8, 64, 64, 1 << 19, math.MaxInt32, math.MaxInt64})
	names := []string{"token_embd.weight", "blk.#.attn_v.weight", "blk.#.ffn_down.weight", "model.layers.#.mlp.up_proj.qweight", "lm_head.weight", "layers.#.x_blocks"}
	rapid.Check(t, func(t *rapid.T) {
		family := rapid.SampledFrom([]string{"llama", "gemma3", "jamba", "mamba", "qwen3"}).Draw(t, "family")
		model := config(family, nil)
		model.Architecture, model.Blueprint.Format = family, rapid.SampledFrom([]event.ModelFormat{event.GGUF, event.Safetensors}).Draw(t, "format")
		for _, key := range keys {
			model.Blueprint.Numbers[key] = []int64{number.Draw(t, key)}
		}
		model.Blueprint.Tensors = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) event.TensorGroup {
			return event.TensorGroup{
				Name: rapid.SampledFrom(names).Draw(t, "name"), Type: rapid.SampledFrom([]string{"f16", "i32", "u8"}).Draw(t, "type"),
				Shape: rapid.SliceOfN(number, 0, 3).Draw(t, "shape"), Bytes: uint64(number.Draw(t, "bytes")),
				Count: rapid.IntRange(0, 4).Draw(t, "count"), Layers: rapid.SliceOfN(rapid.IntRange(-2, 9), 0, 2).Draw(t, "layers"),
			}
		}), 0, 3).Draw(t, "tensors")
		p, err := FromFile(model).Make(Request{Fit: gib, Sequences: rapid.SampledFrom([]int64{0, 3, maxSequences}).Draw(t, "sequences")})
		if err != nil {
			t.Fatal(err)
		}
		for _, o := range append(p.Options, Option{Projection: p.Projection}) {
			for _, f := range []attribution.Figure{o.Classes.Weights, o.Classes.KVCache, o.Total} {
				if f.Value() < 0 || (f.Bytes == nil) == (f.Reason == "") {
					t.Fatalf("%q has %d, %+v", o.Name, f.Value(), f)
				}
			}
		}
	})
}

func TestFormatsThatCannotBeSizedAreNotCalledUseless(t *testing.T) {
	s := servedByVLLM()
	s.live.KVCache.Bytes = new(int64(gib))
	s.tensors, s.tensorsProblem, s.weighings = nil, errors.New("the headers were not read"), map[Settings]weighing{}
	if v := mustMake(t, s, Request{}).Verdict; v.Bottleneck != "weights" || !strings.Contains(v.Message, "is not known: the headers were not read") {
		t.Errorf("the verdict is %+v", v)
	}
}
