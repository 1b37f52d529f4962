// Package plan projects what a model would take with other settings. It does no I/O.
package plan

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// Plan answers a Request. Text in it that came from a target is untrusted.
type Plan struct {
	Schema int    `json:"schema"`
	Model  string `json:"model"`
	// PID is set when the plan starts from a process.
	PID int `json:"pid,omitempty"`
	// Projection is for the settings asked for.
	Projection
	// Measured is what the process held, in all spaces together.
	Measured *Classes `json:"measured,omitempty"`
	// Change sets the settings asked for against the target's own, where they differ.
	Change  *Option `json:"change,omitempty"`
	Verdict Verdict `json:"verdict"`
	// Options each change one more setting.
	Options []Option `json:"options"`
	// Best are the three options to try first.
	Best  []Option `json:"best"`
	Fit   *Fit     `json:"fit,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Projection is the memory that some settings take.
type Projection struct {
	Settings Settings `json:"settings"`
	Classes  Classes  `json:"classes"`
	// Total leaves out a workspace that is unavailable.
	Total attribution.Figure `json:"total"`
}

// Classes are those that settings bear on.
type Classes struct {
	Weights   attribution.Figure `json:"weights"`
	KVCache   attribution.Figure `json:"kv_cache"`
	Workspace attribution.Figure `json:"workspace"`
}

// Option is one change.
type Option struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	Projection
	// Saving is negative for an option that takes more.
	Saving attribution.Figure `json:"saving"`
	// TokensGained is how much more a pool of fixed budget would hold.
	TokensGained *int64 `json:"tokens_gained,omitempty"`
	// Flag makes the change in Settings.Runtime.
	Flag string `json:"flag"`
}

// Kind is the setting that an option changes.
type Kind string

// The kinds. The figures of the last two are for the fullest GPU, and the others' for the whole model.
const (
	KindWeights   Kind = "weights"
	KindKVType    Kind = "kv_type"
	KindContext   Kind = "context"
	KindSequences Kind = "sequences"
	KindAsked     Kind = "asked"
	KindOffload   Kind = "offload"
	KindSplit     Kind = "split"
)

// PerGPU reports whether options of this kind give the figures of one GPU.
func (k Kind) PerGPU() bool { return k == KindOffload || k == KindSplit }

// Make plans for a subject. It fails only on a request that names what does not exist.
func (s *Subject) Make(request Request) (*Plan, error) {
	asked, err := s.settle(request)
	if err != nil {
		return nil, err
	}
	p := &Plan{Schema: attribution.Schema, Model: s.name, Projection: s.project(asked)}
	if s.live != nil {
		p.PID, p.Measured = s.live.pid, &s.live.Classes
		if asked != s.current {
			p.Change = new(s.option(KindAsked, "as asked", s.project(s.current), asked))
		}
	}
	p.Options = s.options(p.Projection)
	p.Best, p.Verdict, p.Notes = best(p), s.judge(p), s.notesOn(p.Settings)
	if request.Fit > 0 {
		p.Fit = s.fit(request, p.Settings)
	}
	return p, nil
}

func projected(bytes int64, format string, arguments ...any) attribution.Figure {
	return attribution.Figure{Bytes: &bytes, Basis: attribution.Projected, Source: fmt.Sprintf(format, arguments...)}
}

func unavailable(reason string) attribution.Figure {
	return attribution.Figure{Basis: attribution.Unavailable, Reason: reason}
}

func named(name string, f attribution.Figure) attribution.Figure {
	f.Name = name
	return f
}

// size spells a number of bytes without its sign.
func size(bytes int64) string { return humanize.IBytesN(uint64(max(bytes, -bytes)), 3) }

func ceilDiv(n, by int64) int64 { return (n + by - 1) / by }

// when returns text if the condition holds, and else nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
