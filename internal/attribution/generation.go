package attribution

import (
	"cmp"
	"math"
	"slices"
)

// noGeneration has every figure unknown for one reason.
func noGeneration(reason string) *Generation {
	none, noLatency := unknown(reason), Latency{Basis: Unavailable, Reason: reason}
	phase := Phase{none, none, none, noLatency}
	return &Generation{
		Reason: reason, Steps: none, Requests: none, GeneratedTokens: none, Throughput: none, Prefill: phase, Decode: phase,
		FirstToken: noLatency, BetweenTokens: noLatency, Running: none, Waiting: none, Preemptions: none, Errors: none,
		KV: KVUse{UsedTokens: none, ReservedTokens: none, UsedPercent: none, PeakPercent: none},
	}
}

// generation prefers probes to the engine's own account. shown is the rest of the process's description.
func (l *Ledger) generation(p *process, shown *Process) *Generation {
	var g *Generation
	mostCached := 0
	switch {
	case p.published != nil && (p.steps == nil || p.steps.source == "" || p.steps.steps == 0 && p.published.latest != nil):
		g = p.published.report()
	case p.steps == nil:
		return nil
	case p.steps.source == "":
		g = noGeneration(p.steps.problem)
	default:
		g, mostCached = p.steps.report(l.timeOf(present, p)), p.steps.mostCached
	}
	if p.ended != 0 && g.Source != "" {
		g.Running = known(0, Measured, "the process has ended")
		g.Waiting = g.Running
	}
	g.KV.complete(shown, mostCached)
	return g
}

// complete works out what follows from the figures that are known, and from the process's model.
func (kv *KVUse) complete(p *Process, mostCached int) {
	if kv.ReservedTokens.Value == nil {
		kv.ReservedTokens = unknown("the cache's length is not known")
		if p.Model != nil && p.Model.ContextLength > 0 {
			kv.ReservedTokens = known(float64(p.Model.ContextLength), Measured, p.Model.Sources["context_length"])
		}
	}
	switch reserved := kv.ReservedTokens.Or(0); {
	case reserved > 0 && kv.UsedTokens.Value != nil:
		// A cache that grows was last measured a moment ago, and sequences may share a prefix.
		kv.UsedPercent = known(min(100**kv.UsedTokens.Value/reserved, 100), Inferred, kv.UsedTokens.Source)
		kv.PeakPercent = known(min(100*float64(mostCached)/reserved, 100), Inferred, kv.UsedTokens.Source)
	case reserved > 0 && kv.UsedPercent.Value != nil:
		kv.UsedTokens = known(math.Round(reserved**kv.UsedPercent.Value/100), Inferred, kv.UsedPercent.Source+" of "+kv.ReservedTokens.Source)
	case kv.UsedPercent.Value == nil:
		kv.UsedPercent = unknown(cmp.Or(kv.UsedTokens.Reason, kv.ReservedTokens.Reason, "the cache has no room"))
		kv.PeakPercent = kv.UsedPercent
	}
}

// weigh gives the cache in bytes. A server's is in its workers, which come after it in a report.
func (kv *KVUse) weigh(server *Process, later []Process) {
	family, memory := map[int]bool{server.PID: true}, slices.Clone(server.Memory)
	for _, p := range later {
		if family[p.Parent] && (p.Generation == nil || p.Generation.Steps.Or(0) == 0) {
			family[p.PID], memory = true, append(memory, p.Memory...)
		}
	}
	bytes, basis := int64(0), Measured
	for _, m := range memory {
		cache := m.Classes[KVCache]
		if bytes += cache.Value(); cache.Value() > 0 && cache.Basis != Measured {
			basis = Inferred
		}
	}
	kv.Reserved = unavailable("no KV cache was found in it or its workers")
	if bytes > 0 {
		kv.Reserved = figure(bytes, basis, "the KV cache that it and its workers hold, in every space")
	}
	kv.Used = unavailable(cmp.Or(kv.UsedPercent.Reason, kv.Reserved.Reason))
	if bytes > 0 && kv.UsedPercent.Value != nil {
		kv.Used = figure(int64(float64(bytes)**kv.UsedPercent.Value/100), Inferred, "the reserved bytes, in proportion to the tokens")
	}
}
