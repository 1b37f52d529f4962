package tui

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/llmtrace/llmtrace/internal/report/display"
)

func (m *model) View() tea.View {
	view := tea.NewView(m.render())
	view.AltScreen = true
	return view
}

func (m *model) render() string {
	height := m.bodyHeight()
	var body []string
	switch m.screen {
	case overviewScreen:
		body = m.overview(height)
	case sitesScreen:
		body = m.siteList(height)
	case stackScreen, reportScreen, performanceScreen:
		body = m.document()
		body = body[clamp(m.scroll, len(body)-height):]
		if len(body) > height && height > 0 {
			body[height-1] = m.Faint.Render("↓ " + display.Count(len(body)-height+1, "more line"))
		}
	}
	body = append(body, make([]string, height)...)[:height]
	lines := slices.Concat(m.header(), body, m.footer())
	lines = lines[:min(len(lines), m.height)]
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	return strings.Join(lines, "\n")
}

func (m *model) bodyHeight() int { return max(0, m.height-len(m.header())-len(m.footer())) }

func (m *model) header() (lines []string) {
	if m.options.Banner != "" {
		lines = append(lines, m.Selected.Render(display.PadRight(display.Inert(m.options.Banner), m.width)))
	}
	if findings := m.report.Findings; len(findings) > 0 && m.screen != reportScreen {
		lines = append(lines, m.Alarm.Render(m.firstOf(display.Finding(findings[0]), len(findings))))
	}
	if warnings := display.Warnings(m.report); len(warnings) > 0 && m.screen != reportScreen {
		lines = append(lines, m.Warning.Render(m.firstOf("warning: "+warnings[0], len(warnings))))
	}
	return lines
}

// firstOf fits the first of several messages on a line, with a pointer to whatever is left out.
func (m *model) firstOf(message string, count int) string {
	rest := " (r: more)"
	if count > 1 {
		rest = fmt.Sprintf(" (r: %d more)", count-1)
	} else if ansi.StringWidth(message) <= m.width {
		return message
	}
	return ansi.Truncate(message, m.width-len(rest), "…") + rest
}

func (m *model) footer() []string {
	keys := m.Faint.Render([]string{
		overviewScreen:    "↑↓ class  enter sites  tab next  r report  q quit",
		sitesScreen:       "↑↓ site  enter stack  tab next  esc back  q quit",
		stackScreen:       "↑↓ scroll  esc back  q quit",
		performanceScreen: "↑↓ scroll  esc back  q quit",
		reportScreen:      "↑↓ scroll  esc back  q quit",
	}[m.screen])
	const more = "  g generation"
	p := m.player
	if p == nil {
		return []string{m.Strong.Render(fmt.Sprintf("live %.0f s", m.report.Seconds)) + "  " + keys + m.Faint.Render(more)}
	}
	state, toggle := "playing", "pause"
	if p.paused {
		state, toggle = "paused", "play"
	}
	controls := "space " + toggle + "  , . < > home end seek  - + speed  p peak"
	if p.failed {
		controls += "  f failure"
	}
	status := fmt.Sprintf("%s %.2f/%.2f s ×%g", state, p.position.Seconds(), p.length.Seconds(), p.speed)
	return []string{m.Faint.Render(controls + more), m.Strong.Render(status) + "  " + keys}
}

// row marks the selected row with a pointer as well as a style.
func (m *model) row(text string, selected bool) string {
	if selected {
		return "> " + m.Selected.Render(text)
	}
	return "  " + text
}
