package tui

import (
	"math"
	"strings"

	"github.com/llmtrace/llmtrace/internal/report/display"
)

const panelNameWidth = 16

// performance is the screen of generation, host use and devices.
func (m *model) performance() (lines []string) {
	add := func(panels []display.Panel) {
		for _, panel := range panels {
			lines = append(lines, m.Strong.Render(panel.Title))
			for _, row := range panel.Rows {
				if row.Value != "" {
					lines = append(lines, "  "+display.Fit(row.Name, panelNameWidth)+row.Value+"  "+m.Faint.Render(string(row.Basis)))
				}
			}
			for _, chart := range panel.Charts {
				const scaleWidth = 26
				lines = append(lines, "  "+display.Fit(chart.Name, panelNameWidth)+sparkline(chart, m.width-panelNameWidth-scaleWidth-2)+
					m.Faint.Render(" up to "+display.Number(chart.Peak())+" "+chart.Unit))
			}
			lines = append(lines, "")
		}
	}
	for i := range m.report.Processes {
		if process := &m.report.Processes[i]; display.Works(process) || process.Host != nil {
			lines = append(lines, display.ProcessHeading(process))
			add(display.ProcessPanels(process))
		}
	}
	if add(display.DevicePanels(m.report)); len(lines) == 0 {
		return []string{"No step, engine metric or device reading has been seen."}
	}
	return lines
}

// sparkline gives each cell the largest of the values that fall in it.
func sparkline(chart display.Chart, cells int) string {
	levels, peak := []rune(" ▁▂▃▄▅▆▇█"), chart.Peak()
	var line strings.Builder
	for cell := range max(cells, 0) {
		part, first := chart.Series, cell*len(chart.Values)/cells
		part.Values = part.Values[first:max((cell+1)*len(chart.Values)/cells, first+1)]
		line.WriteRune(levels[clamp(int(math.Ceil(part.Peak()/peak*float64(len(levels)-1))), len(levels)-1)])
	}
	return line.String()
}

// pace is a line on the generation of a holding's process, or else of the first that generates.
func (m *model) pace(h holding) []string {
	line := display.Pace(h.process)
	for i := 0; i < len(m.report.Processes) && line == ""; i++ {
		line = display.Pace(&m.report.Processes[i])
	}
	if line == "" {
		return nil
	}
	return []string{line}
}
