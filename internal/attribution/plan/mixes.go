package plan

import (
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution/layout"
)

const mxfp4MoE = "MXFP4_MOE"

// mixes gives the type that each of llama-quantize's mixes starts from.
var mixes = map[string]string{
	"F32": "f32", "F16": "f16", "BF16": "bf16", "Q8_0": "q8_0", "Q6_K": "q6_k", "Q5_1": "q5_1", "Q5_K_M": "q5_k", "Q5_K_S": "q5_k", "Q5_0": "q5_0",
	"Q4_1": "q4_1", "Q4_K_M": "q4_k", "Q4_K_S": "q4_k", "Q4_0": "q4_0", "IQ4_NL": "iq4_nl", "IQ4_XS": "iq4_xs", mxfp4MoE: "mxfp4",
	"Q3_K_L": "q3_k", "Q3_K_M": "q3_k", "Q3_K_S": "q3_k", "Q2_K": "q2_k",
}

// commonMixes are those offered unasked, the most precise first.
var commonMixes = []string{"Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_K_S", "Q4_0", "IQ4_XS", "Q3_K_M", "Q2_K"}

// fileTypes names the values of general.file_type.
var fileTypes = map[int64]string{
	0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 7: "Q8_0", 8: "Q5_0", 9: "Q5_1", 10: "Q2_K", 11: "Q3_K_S", 12: "Q3_K_M", 13: "Q3_K_L",
	14: "Q4_K_S", 15: "Q4_K_M", 16: "Q5_K_S", 17: "Q5_K_M", 18: "Q6_K", 25: "IQ4_NL", 30: "IQ4_XS", 32: "BF16", 38: mxfp4MoE,
}

// fallbacks are for rows that are no multiple of 256.
var fallbacks = map[string]string{"q2_k": "q4_0", "q3_k": "q4_0", "iq4_xs": "iq4_nl", "q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0"}

var neverQuantised = []string{
	"_norm.weight", "ffn_gate_inp.weight", "altup", "laurel", "per_layer_model_proj", "position_embd", "token_types", "ssm_conv1d",
	"shortconv.conv.weight", "attn_rel_b.weight", "time_mix_first", "time_mix_w0", "time_mix_w1", "time_mix_w2", "time_mix_v0", "time_mix_v1",
	"time_mix_v2", "time_mix_a0", "time_mix_a1", "time_mix_a2", "time_mix_g1", "time_mix_g2", "time_mix_decay_w", "time_mix_lerp_fused",
}

func quantisable(t tensor) bool {
	return t.isMatrix() && !t.tower && strings.HasSuffix(t.name, "weight") && !t.has(neverQuantised...)
}

// quantiser chooses types as llama-quantize does without an importance matrix. It must be given
// every tensor, in order.
type quantiser struct {
	shape
	mix  string
	tied bool
	// fusedApart is the way up to build 7880, in which a fused matrix does not follow the values' rule.
	fusedApart                bool
	values, valuesSeen, downs int
}

func newQuantiser(mix string, model shape, tensors []tensor) *quantiser {
	q := &quantiser{shape: model, mix: mix, tied: true}
	for _, t := range tensors {
		if q.tied = q.tied && t.name != head; !t.tower && t.has("attn_v.weight", "attn_qkv.weight", "attn_kv_b.weight") {
			q.values++
		}
	}
	return q
}

func (q *quantiser) is(names ...string) bool { return slices.Contains(names, q.mix) }

// typeOf returns "" for a tensor that is copied as it is.
func (q *quantiser) typeOf(t tensor) string {
	if !quantisable(t) {
		return ""
	}
	chosen := mixes[q.mix]
	if isPlain(q.mix) {
		return chosen
	}
	if raised := q.exception(t); raised != "" {
		chosen = raised
	}
	if t.columns%layout.BlockElements(chosen) != 0 {
		if chosen = fallbacks[chosen]; chosen == "" || t.columns%layout.BlockElements(chosen) != 0 {
			return "f16"
		}
	}
	return chosen
}

// exception returns the type of a tensor that does not take the mix's own, or "".
func (q *quantiser) exception(t tensor) string {
	fused := t.has("attn_qkv.weight", "attn_kv_b.weight")
	switch {
	case t.name == head || q.tied && (t.name == embedding || t.name == "per_layer_token_embd.weight" && !q.fusedApart):
		if q.is("Q8_0", mxfp4MoE) || q.family == "falcon" || t.columns%layout.BlockElements(mixes[q.mix]) != 0 {
			return "q8_0"
		}
		return "q6_k"
	case q.is(mxfp4MoE):
		return when(t.copies == 1, "q8_0")
	case t.has("attn_v.weight") || fused && !q.fusedApart:
		q.valuesSeen++
		return q.forValues(q.valuesSeen - 1)
	case t.has("attn_qkv.weight"):
		return map[string]string{"Q3_K_M": "q4_k", "Q3_K_L": "q4_k", "Q4_K_M": "q5_k", "Q5_K_M": "q6_k"}[q.mix]
	case t.has("attn_k.weight"):
		return when(q.experts == 8, "q8_0")
	case t.has("ffn_down"):
		if q.downs++; q.experts > 1 {
			return q.forDown(t.layer)
		}
		return q.forDown(q.downs - 1)
	case t.has("attn_output.weight"):
		return q.forAttentionOutput()
	}
	return ""
}

// favoured is true of the first and last eighth of the layers, and of every third between.
func favoured(layer, layers int) bool {
	return layer < layers/8 || layer >= 7*layers/8 || (layer-layers/8)%3 == 2
}

func (q *quantiser) forValues(index int) string {
	grouped := q.kvHeads > 0 && q.heads/q.kvHeads >= 4
	chosen := mixes[q.mix]
	switch {
	case q.experts == 8:
		return "q8_0"
	case q.is("Q4_K_M", "Q5_K_M") && favoured(index, q.values):
		chosen = "q6_k"
	case q.is("Q3_K_L"), q.is("Q3_K_M") && index < 2, q.is("Q4_K_S") && index < 4, q.is("IQ4_NL", "IQ4_XS") && grouped:
		chosen = "q5_k"
	case q.is("Q3_K_M"), q.is("Q2_K") && grouped:
		chosen = "q4_k"
	case q.is("Q2_K"):
		chosen = "q3_k"
	}
	// llama.cpp knows a 70B model by its 80 layers.
	seventy := q.layers == 80 && (q.family == "llama" && q.heads != q.kvHeads || slices.Contains([]string{"qwen2", "deci", "olmo"}, q.family))
	if seventy && (chosen == "q3_k" || chosen == "q4_k") {
		return "q5_k"
	}
	return chosen
}

func (q *quantiser) forDown(layer int) string {
	falcon, more := q.family == "falcon", favoured(layer, q.layers)
	switch {
	case q.is("Q2_K"):
		return "q3_k"
	case q.is("Q3_K_M") && layer < q.layers/16:
		return "q5_k"
	case q.is("Q3_K_M"):
		return when(!falcon || more, "q4_k")
	case q.is("Q3_K_L") && falcon:
		return "q4_k"
	case q.is("Q3_K_L"):
		return "q5_k"
	case q.is("Q4_K_M") && falcon && layer >= q.layers/16:
		return when(more, "q5_k")
	case q.is("Q4_K_M", "Q5_K_M"):
		return when(more, "q6_k")
	}
	return when(layer < q.layers/8 && (q.is("IQ4_NL", "IQ4_XS") || q.is("Q4_K_S") && !falcon), "q5_k")
}

func (q *quantiser) forAttentionOutput() string {
	switch {
	case q.family == "falcon":
		return when(q.is("Q3_K_L"), "q4_k")
	case q.experts == 8:
		return when(q.is("Q2_K", "Q3_K_S", "Q3_K_M", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS"), "q5_k")
	}
	return map[string]string{"Q2_K": "q3_k", "Q3_K_M": "q4_k", "Q3_K_L": "q5_k"}[q.mix]
}
