// Package top shows every GPU and inference process: once, as a table, or as a live view.
package top

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

// Layout steers the table.
type Layout struct {
	Arrangement
	Color bool
	// Width is where prose wraps. At 0 nothing wraps, which suits a pipe.
	Width int
}

// Write writes the devices and the processes once.
func Write(w io.Writer, r *attribution.Report, layout Layout) error {
	t := table{display.NewPalette(layout.Color), layout.Width}
	var lines []string
	for i := range r.Hardware.Devices {
		lines = slices.Concat(lines, t.device(&r.Hardware.Devices[i]), t.wrap("  ", deviceRemarks(&r.Hardware.Devices[i])...))
	}
	lines = append(append(lines, t.wrap("", noDevices(r)...)...), "")
	entries := layout.entries(r.Processes)
	var rows, notes []string
	for _, e := range entries {
		rows = slices.Concat(rows, t.figures(e), t.wrap(underPID, summary(e.Process)))
		for _, note := range e.Notes {
			if note = "note: " + note; !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if rows = append(rows, t.strangers(r, layout.Arrangement)...); len(rows) == 0 {
		lines = append(lines, nothingFound)
	} else {
		lines = slices.Concat(lines, []string{t.header()}, rows, []string{""}, t.wrap("", append([]string{legend(r)}, notes...)...))
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

const (
	nothingFound = "No GPU or inference process was found."
	underPID     = "          "
)

// table makes lines that are inert.
type table struct {
	*display.Palette
	width int
}

func (t table) wrap(indent string, paragraphs ...string) (lines []string) {
	for _, paragraph := range paragraphs {
		wrapped := []string{display.Inert(paragraph)}
		if paragraph == "" {
			continue
		} else if t.width > 0 {
			wrapped = display.Wrap(wrapped[0], t.width-len(indent))
		}
		for _, line := range wrapped {
			lines = append(lines, indent+line)
		}
	}
	return lines
}

func (t table) row(pid, name, user, space, memory, weights, cache, workspace, others, load string) string {
	const narrowest, widest, restOfRow = 12, 28, 68
	nameCells := min(max(t.width-restOfRow, narrowest), widest)
	if t.width == 0 {
		nameCells = 16
	}
	return strings.TrimRight(fmt.Sprintf("%9s %s %s %-7s%7s %7s %6s %6s %7s %4s",
		pid, display.Fit(name, nameCells), display.Fit(display.Inert(user), 7), display.Inert(space), memory, weights, cache, workspace, others, load), " ")
}

func (t table) header() string {
	return t.Strong.Render(t.row("PID", "PROCESS", "USER", "SPACE", "MEMORY", "WEIGHTS", "KV", "WORK", "REST", "LOAD"))
}

// figures gives a process one line for each space.
func (t table) figures(e entry) (lines []string) {
	pid, name, user := e.Label(e.PID), display.Program(e.Process), e.User
	if e.depth > 0 {
		name = strings.Repeat(" ", min(e.depth, 4)-1) + "└ " + name
	}
	for i := range e.Memory {
		m, load := &e.Memory[i], ""
		if attribution.IsDevice(m.Space) {
			load = gauge(m.Load, "%")
		}
		lines = append(lines, t.row(pid, name, user, m.Space, amount(whole(m)),
			amount(m.Classes[attribution.Weights]), amount(m.Classes[attribution.KVCache]), amount(m.Classes[attribution.Workspace]), amount(rest(m)), load))
		pid, name, user = "", "", ""
	}
	if !slices.ContainsFunc(e.Memory, func(m attribution.Memory) bool { return whole(&m).Bytes != nil }) {
		resident := *cmp.Or(e.Resident, &attribution.Figure{})
		lines = append(lines, t.row(pid, name, user, "RAM", amount(resident), unknown, unknown, unknown, amount(resident), ""))
	}
	return lines
}

// summary says what a process runs, and where. It is empty if nothing is known of that.
func summary(p *attribution.Process) string {
	var facts []string
	if p.Runtime.Name != "unknown" {
		facts = append(facts, p.Runtime.Name)
	}
	if m := p.Model; m != nil {
		facts = append(facts, display.Join(" ", cmp.Or(m.Name, m.Path), m.Quantization))
		if m.ContextLength > 0 {
			facts = append(facts, fmt.Sprint("context ", m.ContextLength))
		}
	}
	const mostFiles = 2
	files := slices.DeleteFunc(slices.Clone(p.ModelFiles), func(f attribution.ModelFile) bool {
		return p.Model != nil && (f.Path == p.Model.Path || path.Ext(f.Path) == ".safetensors")
	})
	for _, file := range files[:min(len(files), mostFiles)] {
		facts = append(facts, path.Base(file.Path)+" ("+file.State+")")
	}
	if len(files) > mostFiles {
		facts = append(facts, display.Count(len(files)-mostFiles, "more file"))
	}
	for _, m := range p.Memory {
		if m.Spill != nil && m.Spill.Value() > 0 {
			facts = append(facts, amount(*m.Spill)+" spilled from "+m.Space)
		}
		facts = append(facts, m.Instance)
	}
	return display.Join(display.Dot, append(facts, display.Container(p.Container))...)
}

// strangers are the rows of holders that have no PID here.
func (t table) strangers(r *attribution.Report, a Arrangement) (lines []string) {
	for _, device := range r.Hardware.Devices {
		for _, h := range device.Holders {
			if h.PID == 0 && a.matches(h.Label(0)+" "+device.Space) {
				lines = append(lines, t.row(h.Label(0), "(outside)", unknown, device.Space, amount(h.Memory), unknown, unknown, unknown, amount(h.Memory), unknown))
			}
		}
	}
	return lines
}

func legend(r *attribution.Report) string {
	for _, device := range r.Hardware.Devices {
		if slices.ContainsFunc(device.Holders, func(h attribution.Holder) bool { return h.HostPID != 0 }) {
			return "~ inferred  - unavailable  * PID matched by order  ? guessed  H: the host's PID"
		}
	}
	return "~ inferred  - unavailable  REST is the other classes and what is unexplained"
}
