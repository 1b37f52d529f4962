package attribution

import (
	"math"

	"github.com/llmtrace/llmtrace/internal/event"
)

// Gauge is a reading that is no size. Like a Figure it is null, with a reason, where it is unknown.
type Gauge struct {
	Value  *float64 `json:"value"`
	Basis  Basis    `json:"basis"`
	Source string   `json:"source,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

func known(value float64, basis Basis, source string) Gauge {
	if !finite(value) {
		return unknown("the reading was no number")
	}
	return Gauge{Value: &value, Basis: basis, Source: source}
}

func finite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func unknown(reason string) Gauge { return Gauge{Basis: Unavailable, Reason: reason} }

// Or returns the value, or a fallback for an unavailable gauge.
func (g Gauge) Or(fallback float64) float64 {
	if g.Value == nil {
		return fallback
	}
	return *g.Value
}

func gaugeOf(g event.Gauge) Gauge {
	if g.Value == nil {
		return unknown(g.Problem)
	}
	return known(*g.Value, Measured, g.Source)
}

// valueOf is 0 for a reading that failed.
func valueOf(g event.Gauge) float64 {
	if g.Value == nil {
		return 0
	}
	return *g.Value
}
