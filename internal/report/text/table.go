package text

import (
	"math"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/llmtrace/llmtrace/internal/report/display"
)

// One long name pushes its own row aside and leaves the others alone.
const widestColumn = 28

// alignColumns pads rows of inert cells, and ends each with room for text to follow. Columns that
// are empty throughout are left out.
func alignColumns(indent string, rows [][]string, rightAligned ...int) []string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(ansi.StringWidth(cell), widestColumn))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		lines[n] = indent
		for i, cell := range row {
			if slices.Contains(rightAligned, i) {
				cell = display.PadLeft(cell, widths[i])
			}
			if widths[i] > 0 {
				lines[n] += display.PadRight(cell, widths[i]) + "  "
			}
		}
	}
	return lines
}

// bar draws bytes out of scale in eighths of a cell. Any positive size shows.
func bar(bytes, scale int64, cells int) string {
	if bytes <= 0 || scale <= 0 || cells <= 0 {
		return ""
	}
	eighths := max(1, int(math.Round(min(1, float64(bytes)/float64(scale))*float64(cells*8))))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
