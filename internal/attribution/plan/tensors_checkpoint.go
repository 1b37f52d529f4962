package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution/layout"
	"github.com/llmtrace/llmtrace/internal/event"
)

var (
	inLayer = regexp.MustCompile(`(?:^|\.)(?:layers|h|blocks)\.#\.(.*)$`)
	inTower = regexp.MustCompile(`(^|\.)(vision|visual|audio|multi_modal|mm_|embed_vision|embed_audio|mlp1\.)`)
	// besideWeight matches the scales, zero points and tables that a quantiser stores with a matrix.
	besideWeight = regexp.MustCompile(`[._](qzeros|scales|g_idx|scale(_inv|_2)?|zero_point|weight_shape|SCB|weight_format|absmax|quant_map|quant_state\..*|inv_freq)$`)
	// leftAlone matches the matrices in a layer that are no linear layer, or that choose the experts.
	leftAlone = regexp.MustCompile(`norm|conv1d|conv\.conv|bias|A_log|(^|\.)(gate|router|shared_expert_gate|router\.layer)\.weight$|embed_tokens|shared_head`)
	packed    = regexp.MustCompile(`\.(qweight|weight_packed)$`)
)

// ggufNames gives the name that llama.cpp's converter gives a module.
var ggufNames = map[string]string{
	"embed_tokens": "token_embd", "lm_head": "output",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.qkv_proj": "attn_qkv",
	"self_attn.o_proj": "attn_output", "self_attn.out_proj": "attn_output",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
	"mlp.gate": "ffn_gate_inp", "block_sparse_moe.gate": "ffn_gate_inp",
	"mlp.experts.#.gate_proj": "ffn_gate_exps", "mlp.experts.#.up_proj": "ffn_up_exps", "mlp.experts.#.down_proj": "ffn_down_exps",
	"block_sparse_moe.experts.#.w1": "ffn_gate_exps", "block_sparse_moe.experts.#.w3": "ffn_up_exps", "block_sparse_moe.experts.#.w2": "ffn_down_exps",
	"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp", "mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.shared_experts.gate_proj": "ffn_gate_shexp", "mlp.shared_experts.up_proj": "ffn_up_shexp", "mlp.shared_experts.down_proj": "ffn_down_shexp",
}

// checkpointTensors reads Transformers' tensors. A quantised matrix gets back its own shape, and
// its scales count as stored bytes with no elements. err says why the shapes cannot be trusted.
func checkpointTensors(groups []event.TensorGroup, h hyperparameters) (all []tensor, err error) {
	for _, g := range groups {
		t := tensor{name: g.Name, copies: 1, tower: inTower.MatchString(g.Name)}
		match := inLayer.FindStringSubmatch(g.Name)
		layered := match != nil && !t.tower
		if layered {
			t.name = match[1]
		} else if !t.tower {
			parts := strings.Split(g.Name, ".")
			t.name = strings.Join(parts[max(len(parts)-2, 0):], ".")
		}
		if !besideWeight.MatchString(g.Name) {
			var known bool
			if t.columns, t.rows, t.copies, known = unpack(g, h); !known {
				err = fmt.Errorf("%s is packed in a way that is not known, so its shape cannot be recovered", g.Name)
			}
			t.name = packed.ReplaceAllString(t.name, ".weight")
			t.linear = layered && t.isMatrix() && !leftAlone.MatchString(t.name)
			name, known := ggufNames[strings.TrimSuffix(t.name, ".weight")]
			if t.foreign = !known && t.isMatrix(); known {
				t.name = name + ".weight"
			}
		}
		all = append(all, eachLayer(g, t, layered)...)
	}
	// A head that is tied to the embedding is loaded once, though some checkpoints store it twice.
	if h.number("tie_word_embeddings") == 1 && slices.ContainsFunc(all, func(t tensor) bool { return t.name == embedding }) {
		all = slices.DeleteFunc(all, func(t tensor) bool { return t.name == head })
	}
	return all, err
}

func unpack(g event.TensorGroup, h hyperparameters) (columns, rows, copies int64, known bool) {
	shape := append([]int64{1, 1}, g.Shape...)
	last := len(shape) - 1
	columns, rows, copies = shape[last], shape[last-1], product(shape[:last-1])
	bits, method := cmp.Or(h.number("quant_bits"), 4), h.word("quant_method")
	switch {
	case strings.HasPrefix(g.Type, "f") || g.Type == "bf16" || len(g.Shape) < 2:
	case strings.HasSuffix(g.Name, ".qweight") && method == "awq":
		columns, rows = rows, columns*32/bits
	case strings.HasSuffix(g.Name, ".qweight") && method == "gptq":
		columns, rows = rows*32/bits, columns
	case strings.HasSuffix(g.Name, ".weight_packed") && g.Type == "i32":
		columns = columns * 32 / bits
	case strings.HasSuffix(g.Name, ".weight_packed") && g.Type == "u8":
		columns *= 2
	case strings.HasSuffix(g.Name, "_blocks") && len(g.Shape) >= 3:
		columns, rows, copies = rows*columns*2, shape[last-2], product(shape[:last-2])
	case g.Type == "u8" && columns == 1 && h.number("hidden_size") > 0:
		// bitsandbytes flattens a matrix, one side of which is the model's width.
		columns, rows = h.number("hidden_size"), 2*rows/h.number("hidden_size")
		if strings.Contains(g.Name, "down_proj") || strings.Contains(g.Name, "o_proj") {
			columns, rows = rows, columns
		}
	case g.Type != "i8":
		return columns, rows, copies, false
	}
	return columns, rows, copies, true
}

// storedScheme names how a checkpoint is quantised, or else its element type.
func storedScheme(h hyperparameters) string {
	method, format, bits := h.word("quant_method"), h.word("quant_format"), h.number("quant_bits")
	switch {
	case method == "":
		return strings.ToUpper(h.dtype())
	case strings.Contains(method, "fp8") || format == "float-quantized":
		return "FP8"
	case format == "int-quantized":
		return "INT8"
	case method == "bitsandbytes" && format == "nf4":
		return "NF4"
	case bits != 0 && (bits != 4 || !slices.Contains(schemes, strings.ToUpper(method))):
		return fmt.Sprintf("%s %d-bit", strings.ToUpper(method), bits)
	}
	return strings.ToUpper(method)
}

// configTensors lays out a plain dense model whose weights have not been downloaded.
func configTensors(h hyperparameters) []tensor {
	family, layers := h.word("model_type"), int(h.number("num_hidden_layers"))
	width, inner, words, heads := h.number("hidden_size"), h.number("intermediate_size"), h.number("vocab_size"), h.number("num_attention_heads")
	if !slices.Contains([]string{"llama", "mistral", "qwen2", "qwen3"}, family) || h.word("outer_model_type") != "" || h.word("quant_method") != "" ||
		min(width, inner, words, heads, int64(layers)) < 1 || max(width, inner, words, heads*h.headSize()) > maxWidth || layers > maxLayers {
		return nil
	}
	queries, keys := heads*h.headSize(), min(cmp.Or(h.number("num_key_value_heads"), heads), heads)*h.headSize()
	var all []tensor
	add := func(layer int, name string, columns, rows int64) {
		stored := layout.RowBytes(h.dtype(), columns*rows)
		all = append(all, tensor{name: name, layer: layer, columns: columns, rows: rows, copies: 1, stored: stored, linear: layer != noLayer && rows > 1})
	}
	add(noLayer, embedding, width, words)
	add(noLayer, "output_norm.weight", width, 1)
	if h.number("tie_word_embeddings") == 0 {
		add(noLayer, head, width, words)
	}
	for layer := range layers {
		for name, shape := range map[string][2]int64{
			"attn_norm": {width, 1}, "attn_q": {width, queries}, "attn_k": {width, keys}, "attn_v": {width, keys}, "attn_output": {queries, width},
			"ffn_norm": {width, 1}, "ffn_gate": {width, inner}, "ffn_up": {width, inner}, "ffn_down": {inner, width},
		} {
			add(layer, name+".weight", shape[0], shape[1])
		}
		switch {
		case family == "qwen2":
			add(layer, "attn_qkv.bias", queries+2*keys, 1)
		case h.number("attention_bias") == 1:
			add(layer, "attn.bias", queries+2*keys+width, 1)
		}
		if family == "qwen3" {
			add(layer, "attn_qk_norm.weight", 2*h.headSize(), 1)
		}
		if h.number("mlp_bias") == 1 {
			add(layer, "ffn.bias", 2*inner+width, 1)
		}
	}
	return all
}
