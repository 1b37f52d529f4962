package display

import (
	"cmp"
	"slices"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// Panel is a group of figures that are no sizes, as inert text.
type Panel struct {
	Title  string
	Rows   []Row
	Charts []Chart
}

// Row is one line of a panel. One that is unavailable has no Value, and its Provenance is the reason.
type Row struct {
	Name, Value, Provenance string
	Basis                   attribution.Basis
}

// Chart is a quantity over time.
type Chart struct {
	Name, Unit string
	attribution.Series
}

func charts(all ...Chart) []Chart {
	return slices.DeleteFunc(all, func(c Chart) bool { return c.Peak() == 0 })
}

// Generates reports whether there is anything to say of a process's generation.
func Generates(p *attribution.Process) bool {
	g := p.Generation
	return g != nil && (g.Reason != "" || g.Steps.Or(1)+g.Errors.Or(0)+g.GeneratedTokens.Or(0) > 0)
}

// Works reports whether there is anything to say of a process's generation or its hot calls.
func Works(p *attribution.Process) bool { return Generates(p) || p.Profile != nil }

// ProcessPanels describes a process's generation, hot calls and use of the host, over the whole trace.
func ProcessPanels(p *attribution.Process) (panels []Panel) {
	if Generates(p) {
		panels = append(panels, generationPanel(p.Generation))
	}
	if p.Profile != nil {
		panels = append(panels, profilePanel(p.Profile))
	}
	if h := p.Host; h != nil {
		panels = append(panels, Panel{
			Title: "host use over the trace",
			Rows: []Row{
				row("processor", number("%s%% of a core", h.CPUPercent), span("%s in all", h.CPUSeconds)),
				row("resident", size("%s", h.Resident), size("peak %s", h.PeakResident)),
				row("held up", delayPhrases(h.HostDelays)...),
			},
			Charts: charts(Chart{"processor", "% of a core", h.CPU}, Chart{"run queue", "% of a core", h.RunQueue}),
		})
	}
	return panels
}

func delayPhrases(d attribution.HostDelays) []phrase {
	return []phrase{span("%s on the run queue", d.RunQueueSeconds), span("%s throttled", d.ThrottledSeconds), number("%s major faults", d.MajorFaults)}
}

func generationPanel(g *attribution.Generation) Panel {
	panel := Panel{Title: Join(Dot, "generation over the trace", g.Source)}
	if g.Reason != "" {
		panel.Rows = append(panel.Rows, Row{Name: "problem", Value: Inert(g.Reason)})
	}
	if g.Source == "" {
		return panel
	}
	phase := func(name string, p attribution.Phase) Row {
		return row(name, number("%s tokens", p.Tokens), number("%s a second for each sequence", p.TokensPerSecond))
	}
	panel.Rows = append(panel.Rows,
		row("generated", number("%s tokens", g.GeneratedTokens), number("%s a second while at work", g.Throughput), number("%s steps", g.Steps)),
		phase("prefill", g.Prefill), phase("decode", g.Decode),
		latencyRow("first token", g.FirstToken), latencyRow("between tokens", g.BetweenTokens),
		latencyRow("prefill step", g.Prefill.Step), latencyRow("decode step", g.Decode.Step),
		row("kv tokens", number("%s in use", g.KV.UsedTokens), number("%s reserved", g.KV.ReservedTokens), number("peak %s%%", g.KV.PeakPercent)),
		row("kv bytes", size("%s in use", g.KV.Used), size("%s reserved", g.KV.Reserved)),
		row("requests", number("%s answered", g.Requests), number("%s running", g.Running), number("%s waiting", g.Waiting), number("%s preempted", g.Preemptions)),
	)
	if len(g.Slowest) > 0 {
		step := g.Slowest[0]
		length := attribution.Gauge{Value: &step.Seconds, Basis: attribution.Measured, Source: g.Source}
		phrases := []phrase{span("%s at "+Seconds(step.AtSeconds), length)}
		if step.Host != nil {
			phrases = append(phrases, slices.DeleteFunc(delayPhrases(*step.Host), func(p phrase) bool { return p.gauge.Or(0) == 0 })...)
		}
		if last := len(phrases) - 1; last > 0 {
			phrases[last].words += " in the " + Span(step.Host.OverSeconds) + " around it"
		}
		panel.Rows = append(panel.Rows, row("slowest decode", phrases...))
	}
	panel.Charts = charts(Chart{"generated", "tokens/s", g.Tokens}, Chart{"prefill", "tokens/s", g.Prompts}, Chart{"kv in use", "tokens", g.Cached})
	return panel
}

// DevicePanels describes each device that was read during the trace, and is in use by it or in trouble.
func DevicePanels(r *attribution.Report) (panels []Panel) {
	for _, d := range r.Hardware.Devices {
		concerned := slices.ContainsFunc(r.Findings, func(f attribution.Finding) bool { return f.Space == d.Space }) ||
			slices.ContainsFunc(r.Processes, func(p attribution.Process) bool {
				return slices.ContainsFunc(p.Memory, func(m attribution.Memory) bool { return m.Space == d.Space })
			})
		if concerned && d.Health != nil && d.Gauges != nil {
			panels = append(panels, DevicePanel(d))
		}
	}
	return panels
}

// DevicePanel describes a device that has a Health.
func DevicePanel(d attribution.Device) Panel {
	h := d.Health
	throttled := row("throttled", span("%s", h.Throttled))
	for _, t := range h.Throttles {
		if throttled.Value = Join(", ", throttled.Value, t.Reason+" "+Span(t.Seconds)); t.Active {
			throttled.Value += " (now)"
		}
	}
	panel := Panel{
		Title: Join(Dot, d.Space+" at the last reading", d.Name),
		Rows: []Row{
			row("load", number("%s%%", d.Load), number("mean %s%%", h.MeanLoad)),
			row("power", number("%s W", d.Power), number("limit %s W", d.PowerLimit), number("%s °C", d.Temperature)),
			row("clocks", number("%s MHz", h.Clock), number("most %s MHz", h.MaxClock), number("memory %s MHz", h.MemoryClock)),
			throttled,
			row("PCIe", byteRate("%s out", h.PCIeSent), byteRate("%s in", h.PCIeReceived), number("generation %s", d.PCIeGeneration), number("%s lanes", d.PCIeWidth)),
			row("NVLink", byteRate("%s out", h.NVLinkSent), byteRate("%s in", h.NVLinkReceived)),
			row("ECC errors", number("%s corrected", h.Corrected), number("%s uncorrected", h.Uncorrected)),
			row("Xid errors", number("%s during the trace", h.Xids)),
		},
		Charts: charts(Chart{"load", "%", h.Load}, Chart{"power", "W", h.Power}),
	}
	if h.Lost || h.Hung {
		panel.Rows = slices.Insert(panel.Rows, 0, Row{Name: "problem", Value: Inert(cmp.Or(d.Load.Reason, d.Used.Reason))})
	}
	return panel
}

// Pace sums a process's generation up in one line, or gives "".
func Pace(p *attribution.Process) string {
	if !Generates(p) {
		return ""
	}
	g := p.Generation
	median := func(l attribution.Latency) attribution.Gauge { return attribution.Gauge{Value: l.P50} }
	return cmp.Or(row("", number("decode %s/s", g.Decode.TokensPerSecond), number("prefill %s/s", g.Prefill.TokensPerSecond),
		span("first token %s", median(g.FirstToken)), number("kv %s%% used", g.KV.UsedPercent)).Value, Inert(g.Reason))
}
