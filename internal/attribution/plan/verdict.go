package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// Verdict says what to change first.
type Verdict struct {
	// Bottleneck is the largest class. It is empty where that is not known.
	Bottleneck string `json:"bottleneck,omitempty"`
	Message    string `json:"message"`
}

func (s *Subject) judge(p *Plan) Verdict {
	if p.Total.Bytes == nil {
		return Verdict{Message: "The bottleneck cannot be named: " + p.Total.Reason + "."}
	}
	options := worthwhile(p)
	first := func(kinds ...Kind) *Option {
		if i := slices.IndexFunc(options, func(o Option) bool { return slices.Contains(kinds, o.Kind) }); i >= 0 {
			return &options[i]
		}
		return nil
	}
	weights, cache, workspace := p.Classes.Weights.Value(), p.Classes.KVCache.Value(), p.Classes.Workspace.Value()
	largest := max(weights, cache, workspace)
	share := fmt.Sprintf("the bottleneck, at %s of %s (%.0f%%)", size(largest), size(p.Total.Value()), 100*float64(largest)/float64(max(p.Total.Value(), 1)))
	smaller := first(KindWeights)
	var v Verdict
	switch unknown := whyNoSmallerWeights(p); {
	case largest == weights && smaller == nil && unknown != "":
		v = Verdict{"weights", "The weights are " + share + ", and what quantising them would save is not known: " + unknown}
	case largest == weights && smaller == nil:
		v = Verdict{"weights", "The weights are " + share + ", and no further quantisation of them is known to help: offload layers, add a GPU or take a smaller model"}
	case largest == weights && !smaller.isGentle(p.Settings):
		v = Verdict{"weights", fmt.Sprintf("The weights are %s, but are already %s, so little is left: %s", share, p.Settings.Weights, effect(p, smaller))}
	case largest == weights:
		v = Verdict{"weights", "The weights are " + share + ": " + effect(p, smaller)}
	case largest == cache:
		v = Verdict{"kv_cache", fmt.Sprintf("The KV cache is %s, so weight quantisation will not fix it", share)}
		if remedy := first(KindKVType, KindContext, KindSequences); remedy != nil {
			v.Message += ": " + effect(p, remedy)
		}
	default:
		v = Verdict{"workspace", "Workspace is " + share + ", so weight quantisation will not fix it: lower the batch size, or turn on flash attention"}
	}
	v.Message += "." + s.poolWarning(p, smaller)
	return v
}

// whyNoSmallerWeights gives the reason, if another format of the runtime's own could not be sized.
func whyNoSmallerWeights(p *Plan) string {
	for _, o := range p.Options {
		if o.Kind == KindWeights && o.Settings.Runtime == p.Settings.Runtime && o.Classes.Weights.Bytes == nil {
			return o.Classes.Weights.Reason
		}
	}
	return ""
}

// effect gives what an option does to its own class, which a pool may then take up.
func effect(p *Plan, o *Option) string {
	switch {
	case o.Kind == KindWeights:
		return fmt.Sprintf("%s would take %s off them", o.Settings.Weights, size(p.Classes.Weights.Value()-o.Classes.Weights.Value()))
	case o.TokensGained != nil:
		return fmt.Sprintf("%s would hold %s more tokens in the same memory", o.Name, humanize.Comma(*o.TokensGained))
	}
	return fmt.Sprintf("%s would save %s", o.Name, size(o.Saving.Value()))
}

func (s *Subject) poolWarning(p *Plan, smaller *Option) string {
	if !p.Settings.paged() {
		return ""
	}
	engine, flag := "vLLM", "--gpu-memory-utilization"
	if p.Settings.Runtime == sglang {
		engine, flag = "SGLang", "--mem-fraction-static"
	}
	warning := fmt.Sprintf(" %s fills a fixed budget, so smaller weights enlarge its KV pool and free nothing unless %s drops", engine, flag)
	before, after := p.Projection, smaller
	if p.Change != nil && p.Settings.Weights != s.current.Weights && p.Settings.KVType == s.current.KVType {
		before, after = s.project(s.current), p.Change
	}
	if after == nil || after.TokensGained == nil || *after.TokensGained <= 0 {
		return warning + "."
	}
	warning += fmt.Sprintf(": %s gains %s tokens", after.Settings.Weights, humanize.Comma(*after.TokensGained))
	if s.live == nil || s.live.capacity == 0 {
		return warning + "."
	}
	// Rounded down, so that the pool keeps the tokens that it has.
	freed := before.Classes.Weights.Value() - after.Classes.Weights.Value()
	if drop := math.Floor(100*float64(freed)/float64(s.live.capacity)) / 100; drop > 0 && s.live.share > drop {
		warning += fmt.Sprintf(", or keeps those it has at %.2f", s.live.share-drop)
	} else if drop > 0 {
		warning += fmt.Sprintf(", or keeps those it has with that flag lower by %.2f", drop)
	}
	return warning + "."
}
