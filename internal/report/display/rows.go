package display

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// phrase is a gauge and the words that it goes into.
type phrase struct {
	words  string
	gauge  attribution.Gauge
	format func(float64) string
}

func number(words string, g attribution.Gauge) phrase { return phrase{words, g, Number} }

func span(words string, g attribution.Gauge) phrase { return phrase{words, g, Span} }

func byteRate(words string, g attribution.Gauge) phrase {
	return phrase{words, g, func(bytes float64) string { return Bytes(int64(bytes)) + "/s" }}
}

func size(words string, f attribution.Figure) phrase {
	g := attribution.Gauge{Basis: f.Basis, Source: f.Source, Reason: f.Reason}
	if f.Bytes != nil {
		g.Value = new(float64(*f.Bytes))
	}
	return phrase{words, g, func(bytes float64) string { return Bytes(int64(bytes)) }}
}

// row says what is known of its phrases, on the weakest basis among them.
func row(name string, phrases ...phrase) Row {
	r := Row{Name: name, Basis: attribution.Unavailable}
	var values, sources []string
	for _, p := range phrases {
		if p.gauge.Value == nil {
			continue
		}
		values = append(values, fmt.Sprintf(p.words, p.format(*p.gauge.Value)))
		if !slices.Contains(sources, p.gauge.Source) {
			sources = append(sources, p.gauge.Source)
		}
		if r.Basis != attribution.Inferred {
			r.Basis = attribution.Basis(Inert(string(p.gauge.Basis)))
		}
	}
	r.Value, r.Provenance = Join(", ", values...), cmp.Or(Join("; ", sources...), Inert(phrases[0].gauge.Reason))
	return r
}

func latencyRow(name string, l attribution.Latency) Row {
	of := func(value *float64) attribution.Gauge {
		return attribution.Gauge{Value: value, Basis: l.Basis, Source: l.Source, Reason: l.Reason}
	}
	return row(name, span("p50 %s", of(l.P50)), span("p95 %s", of(l.P95)), span("p99 %s", of(l.P99)))
}
