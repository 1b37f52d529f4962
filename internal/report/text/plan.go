package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/plan"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

// Plan writes the verdict, the projection for the settings asked for, and the options.
func Plan(w io.Writer, projection *plan.Plan, o Options) error {
	p := newPage(nil, o)
	p.say("", p.Strong, planHeading(projection))
	p.say("", p.plain, projection.Verdict.Message)
	p.gap()
	p.projectedClasses(projection)
	if change := projection.Change; change != nil {
		p.options("Against what it holds now", []plan.Option{*change})
	}
	if fit := projection.Fit; fit != nil {
		p.fit(fit)
	}
	pick := func(wanted func(plan.Option) bool) []plan.Option {
		return slices.DeleteFunc(slices.Clone(projection.Options), func(option plan.Option) bool { return !wanted(option) })
	}
	own := func(option plan.Option) bool { return option.Settings.Runtime == projection.Settings.Runtime }
	p.options("Options, all projected", pick(func(option plan.Option) bool { return own(option) && !option.Kind.PerGPU() }))
	p.options("On the fullest GPU, without workspace", pick(func(option plan.Option) bool { return option.Kind.PerGPU() }))
	p.options("In another runtime", pick(func(option plan.Option) bool { return !own(option) }))
	p.gap()
	for _, note := range projection.Notes {
		p.say(p.Faint.Render("note: "), p.plain, note)
	}
	return p.writeTo(w)
}

// Projected writes the section with which inspect ends.
func Projected(w io.Writer, projection *plan.Plan, o Options) error {
	p := newPage(nil, o)
	p.add("")
	p.add(p.Strong.Render("Projected"))
	p.say("  ", p.plain, projection.Verdict.Message)
	p.optionRows(projection.Best)
	p.say("  ", p.Faint, fmt.Sprintf("Nothing was changed. For every option: llmtrace plan %d", projection.PID))
	return p.writeTo(w)
}

func planHeading(projection *plan.Plan) string {
	s := projection.Settings
	parts := []string{projection.Model, s.Runtime, "weights " + cmp.Or(s.Weights, "as they are"), "KV " + s.KVType}
	if s.Context > 0 {
		parts = append(parts, "context "+humanize.Comma(s.Context))
	}
	if s.Sequences > 1 {
		parts = append(parts, display.Count(s.Sequences, "sequence"))
	}
	return strings.Join(parts, " · ")
}

func (p *page) projectedClasses(projection *plan.Plan) {
	c := projection.Classes
	figures := []attribution.Figure{c.Weights, c.KVCache, c.Workspace, projection.Total}
	var rows [][]string
	for i, name := range []string{"weights", "kv cache", "workspace", "total"} {
		if rows = append(rows, []string{name, display.AlignedAmount(figures[i]), ""}); figures[i].Bytes != nil {
			rows[i][2] = string(figures[i].Basis)
		}
	}
	for i, line := range alignColumns("  ", rows, 1) {
		p.say(line, p.Faint, figures[i].Source+figures[i].Reason)
	}
}

func (p *page) fit(fit *plan.Fit) {
	p.gap()
	p.add(p.Strong.Render("Fit"))
	p.say("  ", p.plain, fit.Message)
	if fit.Reserved.Value() > 0 {
		p.say("  ", p.Faint, display.Amount(fit.Reserved)+" is set aside: "+fit.Reserved.Source)
	}
	var options []plan.Option
	for _, option := range []*plan.Option{fit.Longest, fit.Best} {
		if option != nil {
			options = append(options, *option)
		}
	}
	p.optionRows(options)
}

func (p *page) options(title string, options []plan.Option) {
	if len(options) > 0 {
		p.gap()
		p.add(p.Strong.Render(title))
		p.optionRows(options)
	}
}

// optionRows gives each reason once, for all the options that it leaves with nothing to show.
func (p *page) optionRows(options []plan.Option) {
	rows, flags := [][]string{{"", "weights", "kv cache", "total", "saving"}}, []string{"how"}
	gains := slices.ContainsFunc(options, func(option plan.Option) bool { return option.TokensGained != nil })
	if gains {
		rows[0] = append(rows[0], "tokens gained")
	}
	var reasons []string
	unknown := map[string][]string{}
	for _, option := range options {
		if reason := option.Saving.Reason; reason != "" && option.Total.Bytes == nil {
			if unknown[reason] = append(unknown[reason], option.Name); len(unknown[reason]) == 1 {
				reasons = append(reasons, reason)
			}
			continue
		}
		row := []string{display.Inert(option.Name)}
		for _, f := range []attribution.Figure{option.Classes.Weights, option.Classes.KVCache, option.Total, option.Saving} {
			row = append(row, display.AlignedAmount(f))
		}
		if option.TokensGained != nil {
			row = append(row, humanize.Comma(*option.TokensGained))
		} else if gains {
			row = append(row, "")
		}
		rows, flags = append(rows, row), append(flags, option.Flag)
	}
	if len(rows) > 1 {
		lines := alignColumns("  ", rows, 1, 2, 3, 4, 5)
		p.add(p.Faint.Render(lines[0] + flags[0]))
		for i := 1; i < len(lines); i++ {
			p.say(lines[i], p.plain, flags[i])
		}
	}
	for _, reason := range reasons {
		p.say("  ", p.Faint, strings.Join(unknown[reason], ", ")+": unavailable, since "+reason)
	}
}
