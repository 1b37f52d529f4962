//go:build linux

// Package steps finds the functions through which a runtime generates, and turns their marks into steps.
package steps

import (
	"cmp"
	"fmt"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
)

// site is what reaching a probed instruction means.
type site uint8

const (
	// llama.cpp, from C or from Go.
	decodeEntered site = iota + 1
	decodeReturned
	goDecodeReturned
	logitsRead
	embeddingsRead
	synchronized
	trimmed
	cleared
	contextFreed

	// Ollama's own engine, which builds a batch while the one before is computed.
	batchBuilt
	computeEntered
	outputsFetched
	outputSampled
	batchDone
	engineTrimmed

	// PyTorch.
	embedded
	tokenChosen
	deviceAwaited
)

type row struct {
	function string
	site     site
	reading  uint8
	// atReturn puts the probe on each return instruction.
	atReturn bool
	// orAtResult allows a cheaper place instead, where the function's work is done and its result known.
	orAtResult bool
	// optional rows make figures more exact, and not every version has them.
	optional bool
	// Of the rows that are alternatives, at least one must be there.
	alternative bool
}

// Runtime is a way of generating that has functions to probe.
type Runtime struct {
	// Source names it in a report.
	Source string
	inGo   bool
	// The first row is the one without which a file is not this runtime's at all.
	rows []row
}

// The runtimes.
var (
	// On a GPU llama_decode returns before the work is done. The getters are entered after the wait.
	Llama = &Runtime{Source: "llama_decode", rows: []row{
		{function: "llama_decode", site: decodeEntered, reading: bpf.ReadLlamaBatch},
		{function: "llama_decode", site: decodeReturned, atReturn: true, orAtResult: true},
		{function: "_ZN13llama_context14get_logits_ithEi", site: logitsRead, alternative: true},
		// Where the getter has been inlined into this, it has a return and not a tail call.
		{function: "llama_get_logits_ith", site: synchronized, atReturn: true, alternative: true},
		{function: "_ZN13llama_context10get_logitsEv", site: logitsRead, optional: true},
		{function: "_ZN13llama_context21get_sampled_token_ithEi", site: logitsRead, optional: true},
		{function: "_ZN13llama_context18get_embeddings_ithEi", site: embeddingsRead, optional: true},
		{function: "_ZN13llama_context18get_embeddings_seqEi", site: embeddingsRead, optional: true},
		{function: "llama_memory_seq_rm", site: trimmed, optional: true},
		{function: "llama_memory_clear", site: cleared, optional: true},
		{function: "llama_free", site: contextFreed, optional: true},
	}}
	OllamaLlama = &Runtime{Source: "Ollama's llama.(*Context).Decode", inGo: true, rows: []row{
		{function: "/llama.(*Context).Decode", site: decodeEntered, reading: bpf.ReadLlamaBatch},
		{function: "/llama.(*Context).Decode", site: goDecodeReturned, atReturn: true},
		{function: "/llama._Cfunc_llama_synchronize", site: synchronized, atReturn: true},
		{function: "/llama.(*Context).KvCacheSeqRm", site: trimmed, optional: true},
	}}
	OllamaEngine = &Runtime{Source: "Ollama's ComputeWithNotify", inGo: true, rows: []row{
		{function: "/ggml.(*Context).ComputeWithNotify", site: computeEntered},
		{function: "ollama/model.Forward", site: batchBuilt, reading: bpf.ReadGoBatch},
		{function: "/ggml.(*Tensor).Floats", site: outputsFetched, atReturn: true},
		{function: "ollama/sample.(*Sampler).Sample", site: outputSampled},
		{function: "/ollamarunner.(*Server).computeBatch", site: batchDone, atReturn: true},
		{function: "/kvcache.(*Causal).Remove", site: engineTrimmed, optional: true},
	}}
	// generate embeds its input, chooses a token, and then waits for the device to ask whether to stop.
	Transformers = &Runtime{Source: "PyTorch's embedding and argmax or multinomial", rows: []row{
		{function: "_ZN2at4_ops9embedding4callE*", site: embedded, reading: bpf.ReadTensors},
		{function: "_ZN2at4_ops6argmax4callE*", site: tokenChosen, reading: bpf.ReadTensors},
		{function: "_ZN2at4_ops11multinomial4callE*", site: tokenChosen, reading: bpf.ReadTensors},
		{function: "_ZN2at6native10is_nonzeroE*", site: deviceAwaited, atReturn: true},
	}}
)

// Points finds the runtime's probes in a file. It gives neither points nor an error for a file that
// does not hold the runtime.
func (r *Runtime) Points(object *code.Object) ([]bpf.StepPoint, error) {
	var names []string
	for _, row := range r.rows {
		names = append(names, row.function)
	}
	find := object.Functions
	if r.inGo {
		find = object.GoFunctions
	}
	functions := find(names)
	if _, found := functions[names[0]]; !found {
		return nil, nil
	}
	var points []bpf.StepPoint
	var lacking error
	chosen := false
	for _, row := range r.rows {
		offsets, err := row.offsets(object, functions)
		if row.alternative {
			chosen, lacking = chosen || err == nil, cmp.Or(lacking, err)
		} else if err != nil && !row.optional {
			return nil, err
		}
		for _, offset := range offsets {
			points = append(points, bpf.StepPoint{FileOffset: offset, Cookie: bpf.StepCookie{Site: uint8(row.site), Reading: row.reading, InGo: r.inGo}})
		}
	}
	if lacking != nil && !chosen {
		return nil, lacking
	}
	return points, nil
}

func (r row) offsets(object *code.Object, functions map[string]code.Function) ([]uint64, error) {
	function, found := functions[r.function]
	if !found {
		return nil, fmt.Errorf("this build has no %s to probe", r.function)
	}
	if r.orAtResult {
		if offset, found := object.ResultKnown(function); found {
			return []uint64{offset}, nil
		}
	}
	entry, err := object.Entry(function)
	offsets := []uint64{entry}
	if r.atReturn {
		offsets, err = object.Returns(function)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be probed: %w", r.function, err)
	}
	return offsets, nil
}
