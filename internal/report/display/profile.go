package display

import (
	"github.com/llmtrace/llmtrace/internal/attribution"
)

func profilePanel(p *attribution.Profile) Panel {
	const mostParts = 8
	panel := Panel{
		Title: "calls over the trace, timed on the host and not on the GPU",
		Charts: charts(Chart{"kernel launches", "a second", p.Kernels.Rate}, Chart{"graph launches", "a second", p.Graphs.Rate},
			Chart{"copies", "MiB/s", scaled(p.Copies.Rate, 1.0/(1<<20))}, Chart{"waiting", "% of a thread", p.Waits.Rate}),
	}
	add := func(name string, work attribution.Work) {
		panel.Rows = append(panel.Rows, workRow(name, work.WorkSums))
		for _, part := range work.Parts[:min(len(work.Parts), mostParts)] {
			r := workRow("", part.WorkSums)
			r.Value, r.Provenance = Join(": ", r.Value, Inert(part.Name)), Inert(part.NameSource)
			panel.Rows = append(panel.Rows, r)
		}
		if more := len(work.Parts) - mostParts; more > 0 {
			panel.Rows = append(panel.Rows, Row{Value: "and " + Number(float64(more)) + " more, which --json lists", Basis: work.Calls.Basis})
		}
	}
	add("kernel launches", p.Kernels)
	// Graphs have no names, so their parts would only repeat the sum.
	add("graph launches", attribution.Work{WorkSums: p.Graphs.WorkSums})
	add("copies", p.Copies)
	add("waits", p.Waits)
	return panel
}

func workRow(name string, sums attribution.WorkSums) Row {
	phrases := []phrase{number("%s", sums.Calls), span("%s", sums.HostSeconds)}
	if sums.Bytes != nil {
		phrases = append(phrases, size("%s", *sums.Bytes))
	}
	return row(name, phrases...)
}

func scaled(s attribution.Series, by float64) attribution.Series {
	values := make([]float64, len(s.Values))
	for i, value := range s.Values {
		values[i] = value * by
	}
	return attribution.Series{Step: s.Step, Values: values}
}
