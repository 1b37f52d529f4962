package tui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

const (
	amountWidth     = 14
	classTableWidth = 42
)

// overview has a bar for every holding, then the selected one's classes, timeline and sites.
func (m *model) overview(height int) []string {
	all, selected := m.holdings()
	if len(all) == 0 {
		return []string{fmt.Sprintf("No GPU or model memory seen in %s.", display.Count(len(m.report.Processes), "process"))}
	}
	h := all[selected]
	detail := slices.Concat([]string{m.holdingHeading(h)}, m.pace(h), m.classesBesideTimeline(h), m.reconciliation(h))
	const siteRows = 3
	lines := m.holdingBars(all, selected, max(1, min(height/3, height-len(detail)-siteRows)))
	if height-len(lines)-len(detail) > siteRows+2 {
		lines, detail = append(lines, ""), append(detail, "")
	}
	lines = append(lines, detail...)
	return append(lines, m.topSites(h, height-len(lines))...)
}

func (m *model) holdingHeading(h holding) string {
	heading := m.Strong.Render(display.SpaceHeading(m.report, h.Space) + display.Dot + display.ProcessHeading(h.process))
	if exit := h.process.Exit; exit != nil && exit.Seconds <= m.report.At.Seconds {
		heading = m.Warning.Render(display.Exit(exit)) + display.Dot + heading
	}
	return heading
}

func (m *model) holdingBars(all []holding, selected, rows int) (lines []string) {
	scale := int64(1)
	for _, h := range all {
		scale = max(scale, h.Total.Value(), h.DriverReported.Value())
	}
	if len(all) > rows && rows > 1 {
		rows--
	}
	first, end := window(len(all), selected, rows)
	nameWidth := min(26, m.width/4)
	for i := first; i < end; i++ {
		h := all[i]
		// A long name is cut before the PID is.
		pid := fmt.Sprintf(" %d", h.process.PID)
		program := strings.TrimSuffix(display.ProcessName(h.process), pid)
		label := display.Fit(program, nameWidth-len(pid)) + pid + " " + display.Fit(display.Inert(h.Space), 7)
		lines = append(lines, fmt.Sprintf("%s%*s %s",
			m.row(label, i == selected), amountWidth, display.AlignedAmount(h.Total), m.stackedBar(h.Memory, scale, m.width-nameWidth-amountWidth-11)))
	}
	if end-first < len(all) {
		lines = append(lines, m.Faint.Render(fmt.Sprintf("  %d above, %d below (tab)", first, len(all)-end)))
	}
	return lines
}

func (m *model) classesBesideTimeline(h holding) (lines []string) {
	chart := m.timeline(h.Timeline, m.width-classTableWidth-1, int(attribution.ClassCount)+1)
	for class, f := range h.Classes {
		class, basis := attribution.Class(class), ""
		if f.Bytes != nil {
			basis = display.Inert(string(f.Basis))
		}
		text := fmt.Sprintf("%-11s%*s %s", display.ClassName(class), amountWidth, display.AlignedAmount(f), basis)
		lines = append(lines, m.glyphs(class, 2)+m.row(text, class == m.class))
	}
	lines = append(lines, fmt.Sprintf("    %-11s%*s", "total", amountWidth, display.AlignedAmount(h.Total)))
	for i := range lines {
		lines[i] = display.Fit(lines[i], classTableWidth) + " " + chart[i]
	}
	return lines
}

func (m *model) reconciliation(h holding) []string {
	figureLine := func(marker, name string, f attribution.Figure) string {
		return fmt.Sprintf("%-4s%-13s%*s %s", marker, name, amountWidth-2, display.AlignedAmount(f), m.Faint.Render(display.Provenance(f)))
	}
	lines := []string{figureLine("", "peak", h.Peak)}
	if attribution.IsDevice(h.Space) {
		lines = append(lines,
			figureLine("", display.DriverLabel(h.Space), h.DriverReported),
			figureLine(unexplainedGlyph+unexplainedGlyph, "unexplained", h.Unexplained))
	}
	return append(lines, m.Faint.Render(display.Join(": ", display.ClassName(m.class), display.Provenance(h.Classes[m.class]))))
}

func (m *model) topSites(h holding, rows int) (lines []string) {
	sites := h.sites()
	if len(sites) > 0 && rows > 2 {
		lines, rows = append(lines, m.Strong.Render("top sites")), rows-1
	}
	shown := len(sites)
	if shown > rows {
		shown = max(0, rows-1)
	}
	for _, site := range sites[:shown] {
		lines = append(lines, fmt.Sprintf("%s  %-11s%*s %s",
			m.glyphs(site.Class, 2), display.ClassName(site.Class), amountWidth, display.AlignedBytes(site.LiveBytes), display.Inert(site.Label)))
	}
	if shown < len(sites) {
		lines = append(lines, m.Faint.Render("    "+display.MoreSites(sites[shown:])))
	}
	return lines
}
