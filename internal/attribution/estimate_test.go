package attribution

import (
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

func TestAnEstimateFollowsTheFlagsAsTheBuildReadsThem(t *testing.T) {
	const head, cell = 2 * mib, 2 * (64 + 64)
	for _, c := range []struct {
		flags, library string
		weights, cache int64
	}{
		{"-ngl 1 -c 512", "libllama.so.0.0.173", head, 0},
		{"-ngl 2 -c 512", "libllama.so.0.0.173", head + 20*mib, 512 * cell},
		{"-ngl 2 -c 512", "libllama.so", 30 * mib, 2 * 512 * cell},
		{"-ngl 3 -c 512", "libllama.so", head + 30*mib, 2 * 512 * cell},
		{"-ngl 99 -c 512 -nkvo", "libllama.so.0.0.173", head + 30*mib, 0},
		{"-ngl 99 -c 1000 -np 3", "libllama.so.0.0.173", head + 30*mib, 2 * 3 * 512 * cell},
		{"-ngl 99 -c 1000 -np 3 -kvu", "libllama.so.0.0.173", head + 30*mib, 2 * 1024 * cell},
	} {
		s := newScript(event.Process{Preexisting: true, Command: strings.Fields("llama-server " + c.flags)}, "GPU")
		s.add(&event.Setup{Libraries: []string{"/lib/" + c.library}})
		s.add(&event.Models{Files: []event.Model{{
			Path: "/m.gguf", Role: event.MainModel, LayerBytes: []uint64{10 * mib, 20 * mib}, InputBytes: mib, OutputBytes: head, KeyWidth: 64, ValueWidth: 64,
		}}})
		s.add(&event.Census{Reader: event.GGML, Problem: "no layout fits"})
		s.sample(400 * mib)
		device := s.report(t, End).Processes[0].Memory[0]
		wantFigure(t, "with "+c.flags+" and "+c.library+", weights", device.Classes[Weights], c.weights, Inferred)
		wantFigure(t, "with "+c.flags+" and "+c.library+", the cache", device.Classes[KVCache], c.cache, Inferred)
	}
}
