package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/dustin/go-humanize"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/layout"
)

// Fit says what can be had in a given amount of memory.
type Fit struct {
	Bytes int64 `json:"bytes"`
	// Reserved is kept for what is in none of the three classes.
	Reserved attribution.Figure `json:"reserved"`
	// Longest has the settings asked for and the longest context that fits. It is nil if none does.
	Longest *Option `json:"longest_context"`
	// Best has the context asked for and the most precise formats that fit. It is nil if none do.
	Best    *Option `json:"best_settings"`
	Message string  `json:"message"`
}

func (s *Subject) fit(r Request, asked Settings) *Fit {
	asked.fillsBudget = false
	f := &Fit{Bytes: r.Fit, Reserved: s.reserve(r)}
	room, base := r.Fit-f.Reserved.Value(), s.project(asked)
	probe := asked
	probe.Context = layout.CellPadding * asked.streams()
	if least := s.project(probe).Total; least.Bytes == nil {
		f.Message = "What fits is not known: " + least.Reason + "."
		return f
	}
	fits := func(to Settings) bool {
		total := s.project(to).Total
		return total.Bytes != nil && total.Value() <= room
	}
	present := s.project(s.current)

	// A pool is shared by any number of sequences, so the model's own length does not bound it.
	limit, step := int64(MaxContext), probe.Context
	if s.trained > 0 && !s.pooled(asked) {
		limit = min(max(s.trained*asked.streams(), r.Context), limit)
	}
	probe.Context = min(limit, step*int64(sort.Search(int(ceilDiv(limit, step)), func(i int) bool {
		probe.Context = min(int64(i+1)*step, limit)
		return !fits(probe)
	})))
	if probe.Context == 0 {
		f.Message = fmt.Sprintf("No context fits in %s with %s weights.", size(r.Fit), asked.Weights)
	} else {
		f.Longest = new(s.option(KindContext, "longest context", present, probe))
		f.Message = fmt.Sprintf("In %s, %s weights and a cache in %s leave room for %s tokens%s.", size(r.Fit), asked.Weights, asked.KVType,
			humanize.Comma(probe.Context), when(probe.Context == limit && limit/asked.streams() == s.trained, ", which is all that the model was trained for"))
	}

	ladder := s.ladder(r, asked)
	if i := slices.IndexFunc(ladder, fits); i >= 0 {
		f.Best = new(s.option(KindAsked, "best settings", present, ladder[i]))
		f.Message += fmt.Sprintf(" For %s tokens, the best that fits is %s weights with a cache in %s.", humanize.Comma(asked.Context), ladder[i].Weights, ladder[i].KVType)
	} else if asked.Context > 0 {
		f.Message += fmt.Sprintf(" No formats fit %s tokens%s.", humanize.Comma(asked.Context), s.partialFit(base, room))
	}
	if base.Classes.Workspace.Bytes == nil && r.Reserve == 0 {
		f.Message += " This leaves nothing for workspace and the driver, which were not measured: allow for them with --reserve."
	}
	return f
}

func (s *Subject) reserve(r Request) attribution.Figure {
	switch {
	case r.Reserve > 0:
		return projected(r.Reserve, "--reserve")
	case s.live == nil:
		return unavailable("no process was measured")
	}
	return projected(max(s.live.besides, 0), "what the process holds on its GPUs besides, as measured")
}

// ladder lists settings from the most precise down, and leaves alone what the request fixed. A cache
// of 8 bits is tried before coarser weights, and one of 4 bits before weights under Q4_K_M.
func (s *Subject) ladder(r Request, asked Settings) (rungs []Settings) {
	common, coarse, caches := []string{"FP8", "AWQ"}, []string(nil), []string{when(asked.paged(), "fp8"), ""}
	if asked.onGGML() {
		common, coarse, caches = commonMixes[:4], commonMixes[4:], []string{"q8_0", "q4_0"}
	}
	if r.Weights != "" {
		common, coarse = nil, nil
	}
	if r.KVType != "" {
		caches = []string{"", ""}
	}
	add := func(formats []string, cacheTypes ...string) {
		for _, format := range formats {
			for _, cacheType := range cacheTypes {
				to := asked
				to.Weights, to.KVType = format, cmp.Or(cacheType, asked.KVType)
				if s.weights(to).Value() <= s.weights(asked).Value() && s.cache(to).Value() <= s.cache(asked).Value() {
					rungs = append(rungs, to)
				}
			}
		}
	}
	common = append([]string{asked.Weights}, common...)
	add(common, "", caches[0])
	add(common, caches[1])
	add(coarse, caches[0], caches[1])
	return rungs
}

// partialFit says how many layers would fit on the GPU, with the rest on the host.
func (s *Subject) partialFit(base Projection, room int64) string {
	to := base.Settings
	if !to.onGGML() || s.weigh(to).err != nil || s.checkCache(to) != nil {
		return ""
	}
	layers := sort.Search(s.layers, func(i int) bool {
		c := s.onGPU(to, s.layers-i-1, s.layers, true)
		return c.Weights.Value()+c.KVCache.Value()+base.Classes.Workspace.Value() > room
	})
	if layers == 0 {
		return ""
	}
	return fmt.Sprintf(" whole, but %d of %d layers do (%s)", layers, s.layers, s.offloadFlag(to, layers, 0))
}
