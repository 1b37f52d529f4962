package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
)

// options lists the runtime's own first. A model at rest has yet to choose one, so it gets the others' too.
func (s *Subject) options(base Projection) []Option {
	from := base.Settings
	var options, foreign []Option
	offer := func(kind Kind, name string, to Settings) {
		if to != from && to.Runtime == from.Runtime {
			options = append(options, s.option(kind, name, base, to))
		} else if to != from && s.live == nil {
			foreign = append(foreign, s.option(kind, name, base, to))
		}
	}
	formats := slices.Concat(schemes, commonMixes)
	if s.experts > 1 {
		formats = append(formats, mxfp4MoE)
	}
	for _, name := range formats {
		offer(KindWeights, "weights "+name, from.withWeights(name))
	}
	for _, name := range []string{"f16", "fp8", "q8_0", "q4_0"} {
		if name != "f16" || from.KVType != "bf16" {
			offer(KindKVType, "KV "+name, from.withKVType(name))
		}
	}
	for _, context := range []int64{from.Context / 2, from.Context / 4, from.Context * 2} {
		longer := context > from.Context
		if context >= layout.CellPadding*from.streams() && context <= MaxContext && (!longer || context/from.streams() <= s.trained) {
			to := from
			to.Context, to.fillsBudget = context, false
			offer(KindContext, "context "+humanize.Comma(context), to)
		}
	}
	for _, sequences := range slices.Compact([]int64{1, max(from.Sequences/2, 1), from.Sequences * 2}) {
		to := from
		if to.Sequences = sequences; !from.Unified {
			to.Context = from.Context / from.Sequences * sequences
		}
		if to.Unified = from.Unified && sequences > 1; to.Context > 0 && to.Context <= MaxContext && !s.pooled(from) {
			offer(KindSequences, fmt.Sprintf("%s of %s", english.Plural(int(sequences), "sequence", ""), humanize.Comma(to.Context/to.streams())), to)
		}
	}
	return slices.Concat(options, foreign, s.placements(base))
}

func (s *Subject) option(kind Kind, name string, base Projection, to Settings) Option {
	o := Option{Kind: kind, Name: name, Projection: s.project(to)}
	o.Saving, o.Flag = saving(base.Classes, o.Classes, kind), s.flags(base.Settings, o.Settings)
	switch from := base.Settings; {
	case from.fillsBudget && to.fillsBudget && from.Context > 0 && o.Settings.Context > 0:
		o.TokensGained = new(o.Settings.Context - from.Context)
	case s.live == nil && kind == KindWeights && to.paged() && from.paged() && o.Saving.Bytes != nil && s.checkCache(to) == nil && s.tokenBytes(to) > 0:
		o.TokensGained = new(o.Saving.Value() / s.tokenBytes(to) / s.blockTokens * s.blockTokens)
	}
	return o
}

// saving needs only the classes that an option changes, so it can be known where the total is not.
func saving(before, after Classes, kind Kind) attribution.Figure {
	var bytes int64
	for _, class := range []struct {
		before, after attribution.Figure
		changes       bool
	}{
		{before.Weights, after.Weights, kind == KindWeights || kind == KindAsked},
		{before.KVCache, after.KVCache, kind != KindWeights},
		{before.Workspace, after.Workspace, false},
	} {
		if class.before.Bytes != nil && class.after.Bytes != nil {
			bytes += class.before.Value() - class.after.Value()
		} else if class.changes {
			return unavailable(cmp.Or(class.after.Reason, class.before.Reason))
		}
	}
	return projected(bytes, "the classes before, less the classes after")
}

// gentle lists the formats that are commonly served, and so are advised before smaller ones.
var gentle = []string{"Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "FP8", "AWQ", "q8_0", "fp8"}

func (o Option) isGentle(from Settings) bool {
	switch o.Kind {
	case KindWeights:
		return slices.Contains(gentle, o.Settings.Weights)
	case KindKVType:
		return slices.Contains(gentle, o.Settings.KVType)
	}
	return o.Kind == KindSequences || o.Settings.Context*3 > from.Context
}

// gain is an option's saving, or in a pool what the tokens gained would take now.
func (o Option) gain(base Projection) int64 {
	if o.Settings.fillsBudget && o.TokensGained != nil {
		return *o.TokensGained * (base.Classes.KVCache.Value() / base.Settings.Context)
	}
	return o.Saving.Value()
}

// worthwhile lists the runtime's options that gain a hundredth or more: the gentle first, and then by gain.
func worthwhile(p *Plan) []Option {
	least := (p.Classes.Weights.Value() + p.Classes.KVCache.Value()) / 100
	options := slices.DeleteFunc(slices.Clone(p.Options), func(o Option) bool {
		return o.Kind.PerGPU() || o.Settings.Runtime != p.Settings.Runtime || o.gain(p.Projection) <= least
	})
	slices.SortStableFunc(options, func(a, b Option) int {
		switch first, second := a.isGentle(p.Settings), b.isGentle(p.Settings); {
		case first && second:
			return cmp.Compare(b.gain(p.Projection), a.gain(p.Projection))
		case first:
			return -1
		case second:
			return 1
		}
		// The others keep their order, which is that of precision.
		return 0
	})
	return options
}

// best takes one option of each kind before a second of any.
func best(p *Plan) []Option {
	const wanted = 3
	chosen, spare := []Option{}, []Option(nil)
	for _, o := range worthwhile(p) {
		if slices.ContainsFunc(chosen, func(c Option) bool { return c.Kind == o.Kind }) {
			spare = append(spare, o)
		} else {
			chosen = append(chosen, o)
		}
	}
	chosen = append(chosen, spare...)
	chosen = chosen[:min(len(chosen), wanted)]
	slices.SortStableFunc(chosen, func(a, b Option) int { return cmp.Compare(b.gain(p.Projection), a.gain(p.Projection)) })
	return chosen
}
