package text

import (
	"io"
	"math"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/llmtrace/llmtrace/internal/attribution/compare"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

// Diff writes where two runs differ, with the largest difference on the first line.
func Diff(w io.Writer, d *compare.Diff, o Options) error {
	p := newPage(nil, o)
	p.add(p.Strong.Render(display.DiffHeadline(d)))
	p.say("", p.Faint, display.DiffSides(d))
	for _, warning := range d.Warnings {
		p.say(p.Warning.Render("warning: "), p.plain, warning)
	}
	limit := topSites
	if o.Verbose {
		limit = math.MaxInt
	}
	for _, table := range display.DiffTables(d, limit) {
		p.table(table)
	}
	return p.writeTo(w)
}

func (p *page) table(t display.Table) {
	widths := make([]int, len(t.Header))
	for _, row := range append(t.Rows, t.Header) {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	line := func(row []string) string {
		var cells strings.Builder
		for i, cell := range row {
			if i >= t.Labels {
				cell = display.PadLeft(cell, widths[i])
			}
			cells.WriteString("  " + display.PadRight(cell, widths[i]))
		}
		return strings.TrimRight(cells.String(), " ")
	}
	p.gap()
	p.add(p.Strong.Render(t.Title))
	p.add(p.Faint.Render(line(t.Header)))
	for i, row := range t.Rows {
		p.add(line(row))
		if p.Verbose && t.Stacks != nil {
			for _, frame := range t.Stacks[i] {
				p.add("      " + p.Faint.Render(frame))
			}
		}
	}
	for _, note := range t.Footnotes {
		p.say("  ", p.Faint, note)
	}
}
