package display

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/event"
)

// Dot separates the facts on one line.
const Dot = " · "

// ProcessName is a short name and the PID: "llama-server 4242".
func ProcessName(p *attribution.Process) string {
	return fmt.Sprintf("%s %d", Program(p), p.PID)
}

// ProcessHeading adds the runtime and the model to ProcessName.
func ProcessHeading(p *attribution.Process) string {
	facts := []string{ProcessName(p)}
	if p.Runtime.Name != "unknown" {
		facts = append(facts, p.Runtime.Name)
	}
	if m := p.Model; m != nil {
		facts = append(facts, Join(" ", cmp.Or(m.Name, m.Path), m.Quantization))
		if m.Slots > 1 {
			facts = append(facts, fmt.Sprintf("context %d = %d slots × %d", m.ContextLength, m.Slots, m.ContextLength/m.Slots))
		} else if m.ContextLength > 0 {
			facts = append(facts, fmt.Sprintf("context %d", m.ContextLength))
		}
	}
	return Join(Dot, facts...)
}

// SpaceHeading is a space with its device's name, if it has one.
func SpaceHeading(r *attribution.Report, space string) string {
	for _, device := range r.Hardware.Devices {
		if device.Space == space {
			return Join("  ", space, device.Name)
		}
	}
	return Inert(space)
}

// Moment says which moment of the trace a report shows. It is empty for a single census.
func Moment(r *attribution.Report) string {
	if r.Mode == "inspect" {
		return ""
	}
	name := map[string]string{"peak": "the peak, ", "end": "the end, ", "oom": "the out-of-memory failure, "}[r.At.Name]
	return fmt.Sprintf("At %s%s into a trace of %s", name, Seconds(r.At.Seconds), Seconds(r.Seconds))
}

// Warnings are the report's own, after one about lost events if there were any.
func Warnings(r *attribution.Report) []string {
	var warnings []string
	if r.LostEvents > 0 {
		warnings = append(warnings, Count(int64(r.LostEvents), "event")+" lost, so figures may be off")
	}
	for _, warning := range r.Warnings {
		warnings = append(warnings, Inert(warning))
	}
	return warnings
}

// Provenance is a figure's source, or why it is unavailable.
func Provenance(f attribution.Figure) string {
	if f.Bytes == nil {
		return Inert(cmp.Or(f.Reason, "no reason was recorded"))
	}
	return Join("; ", f.Source, f.Reason)
}

// Finding is a finding's first line.
func Finding(f attribution.Finding) string { return Join(": ", f.Kind, f.Message) }

// Failure describes a failed call in one line.
func Failure(f attribution.Failure) string {
	line := Inert(f.Call)
	if f.Bytes != 0 {
		line += " of " + Bytes(f.Bytes)
	}
	if f.Space != "" {
		line += " in " + Inert(f.Space)
	}
	line += fmt.Sprintf(" failed at %s: %s", Seconds(f.Seconds), Join(" ", f.Error, fmt.Sprintf("(code %d)", f.Code)))
	if f.Count > 1 {
		line += ", " + humanize.Comma(f.Count) + " times"
	}
	if s := f.Shortage; s != nil {
		line += fmt.Sprintf("; slack %s, largest free block %s", Amount(s.Slack), Amount(s.LargestFree))
	}
	return line
}

// Exit says how a process ended.
func Exit(e *attribution.Exit) string {
	switch {
	case e.OOMKilled:
		return "killed by the kernel's out-of-memory killer"
	case e.Signal != 0:
		return fmt.Sprintf("killed by signal %d", e.Signal)
	case e.Code < 0:
		return "ended with an unknown status"
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}

// SiteCalls counts a site's calls. It is empty for memory that only a census has seen.
func SiteCalls(s attribution.Site) string {
	if s.Call == "" {
		return ""
	}
	return fmt.Sprintf("%s: %s, %s", Inert(s.Call), Count(s.Allocations, "allocation"), Count(s.Frees, "free"))
}

// MoreSites accounts for the sites that a list leaves out.
func MoreSites(hidden []attribution.Site) string {
	var bytes int64
	for _, site := range hidden {
		bytes += site.LiveBytes
	}
	return fmt.Sprintf("… %s holding %s", Count(len(hidden), "more site"), Bytes(bytes))
}

// Function names a frame by its symbol, or else by its module and offset.
func Function(f event.Frame) string {
	if f.Function == "" {
		return fmt.Sprintf("%s+%#x", Inert(cmp.Or(f.Module, "?")), f.Offset)
	}
	return Inert(f.Function)
}

// Frame adds the source line, or else the module, to Function.
func Frame(f event.Frame) string {
	switch {
	case f.File != "":
		return fmt.Sprintf("%s  %s:%d", Function(f), Inert(f.File), f.Line)
	case f.Function == "":
		return Function(f)
	}
	return Join("  ", f.Function, f.Module)
}

// MissingFrames stands for the outer part of a truncated stack.
const MissingFrames = "(outer frames not recovered)"

// Stack is a site's frames, innermost first.
func Stack(frames []event.Frame, truncated bool) []string {
	lines := make([]string, 0, len(frames)+1)
	for _, frame := range frames {
		lines = append(lines, Frame(frame))
	}
	if truncated {
		lines = append(lines, MissingFrames)
	}
	return lines
}

// DriverLabel names the driver's own figure for a space.
func DriverLabel(space string) string {
	if strings.HasPrefix(space, "cuda:") {
		return "by NVML"
	}
	return "by the driver"
}
