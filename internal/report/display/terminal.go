package display

import (
	"io"
	"strconv"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// Palette styles terminal text. Without colour, every style leaves text as it is.
type Palette struct {
	Strong, Faint, Alarm, Warning, Selected lipgloss.Style
	Classes                                 [attribution.ClassCount]lipgloss.Style
}

// NewPalette takes the caller's word on colour and never queries a terminal.
func NewPalette(color bool) *Palette {
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.Ascii)
	if color {
		renderer.SetColorProfile(termenv.ANSI)
	}
	plain := renderer.NewStyle()
	p := &Palette{
		Strong:   plain.Bold(true),
		Faint:    plain.Faint(true),
		Alarm:    plain.Bold(true).Foreground(lipgloss.Color("1")),
		Warning:  plain.Foreground(lipgloss.Color("3")),
		Selected: plain.Reverse(true),
	}
	for class, look := range Looks {
		p.Classes[class] = plain.Foreground(lipgloss.Color(strconv.Itoa(int(look.ANSI))))
	}
	return p
}

// PadRight fills s with spaces up to width cells.
func PadRight(s string, width int) string {
	return s + strings.Repeat(" ", max(0, width-ansi.StringWidth(s)))
}

// PadLeft aligns s to the right of width cells.
func PadLeft(s string, width int) string {
	return strings.Repeat(" ", max(0, width-ansi.StringWidth(s))) + s
}

// Fit cuts or pads s to exactly width cells.
func Fit(s string, width int) string { return PadRight(ansi.Truncate(s, max(0, width), "…"), width) }

// Wrap breaks unstyled text at spaces only, so that a flag or a path can be copied whole. A word
// longer than width gets a line of its own.
func Wrap(s string, width int) []string {
	if ansi.StringWidth(s) <= width {
		return []string{s}
	}
	var lines, words []string
	used := 0
	for word := range strings.FieldsSeq(s) {
		cells := ansi.StringWidth(word)
		if len(words) > 0 && used+cells > width {
			lines, words, used = append(lines, strings.Join(words, " ")), nil, 0
		}
		words, used = append(words, word), used+cells+1
	}
	return append(lines, strings.Join(words, " "))
}
