package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/compare"
	"github.com/llmtrace/llmtrace/internal/attribution/plan"
	"github.com/llmtrace/llmtrace/internal/report/text"
	"github.com/llmtrace/llmtrace/internal/report/top"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

func addTools(life context.Context, server *mcp.Server) {
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)}
	addTool[psTool](life, server, &mcp.Tool{
		Name: "ps", Annotations: reads,
		Description: "List the GPUs and every GPU or inference process, with its model and its memory by class.",
	})
	addTool[inspectTool](life, server, &mcp.Tool{
		Name: "inspect", Annotations: reads,
		Description: "Explain what a running process and its descendants hold now: weights, KV cache, workspace and the rest, and what would save the most. It does not stop the process.",
	})
	addTool[traceTool](life, server, &mcp.Tool{
		Name: "trace", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		Description: "Trace a running process and its descendants for some seconds: allocation sites, growth, failed calls and generation speed. " +
			"It puts eBPF probes on them for that time, which needs root and does not stop them. It can save a new recording for report and diff.",
	})
	addTool[reportTool](life, server, &mcp.Tool{
		Name: "report", Annotations: reads,
		Description: "Report on one moment of a recording, findings first. By default that is the out-of-memory error, if there was one.",
	})
	addTool[diffTool](life, server, &mcp.Tool{
		Name: "diff", Annotations: reads,
		Description: "Show how one recording differs from another, by class and by allocation site.",
	})
	addTool[planTool](life, server, &mcp.Tool{
		Name: "plan", Annotations: reads,
		Description: "Project the memory that other settings would take: context, KV cache type, weight format, or the best that fits a size. It changes nothing.",
	})
}

func (f answerForm) writeReport(to io.Writer, report *attribution.Report) error {
	if f.JSON {
		return writeJSON(to, report)
	}
	return text.Write(to, report, f.options())
}

type psTool struct {
	answerForm
	Targets []string `json:"targets,omitempty" jsonschema:"PIDs or containers; only they and their descendants are looked at"`
	Filter  string   `json:"filter,omitempty" jsonschema:"words that the PID, command, user, model, container or space must hold"`
}

func (a psTool) answer(_ context.Context, to io.Writer) error {
	flags := listFlags{top.Arrangement{Sort: top.SortKeys[0], Filter: a.Filter}, a.JSON}
	list, err := flags.lister(a.Targets)
	if err != nil {
		return err
	}
	return flags.write(to, list())
}

// aProcess names the target of a tool.
type aProcess struct {
	PID       int    `json:"pid,omitempty" jsonschema:"the process, as ps lists it"`
	Container string `json:"container,omitempty" jsonschema:"a container's name or ID, in place of pid"`
}

func (a aProcess) find() (int, error) {
	if (a.PID == 0) == (a.Container == "") {
		return 0, errors.New("give either pid or container; the ps tool lists them")
	}
	return targetPID([]string{cmp.Or(a.Container, strconv.Itoa(a.PID))})
}

type inspectTool struct {
	answerForm
	aProcess
}

func (a inspectTool) answer(_ context.Context, to io.Writer) error {
	pid, err := a.find()
	if err != nil {
		return err
	}
	return writeInspection(to, pid, a.JSON, a.options())
}

type traceTool struct {
	answerForm
	aProcess
	Seconds *float64 `json:"seconds,omitempty" jsonschema:"how long to trace, at most 300; the default is 5"`
	Profile bool     `json:"profile,omitempty" jsonschema:"also count kernel launches, copies and time in synchronisation"`
	Save    string   `json:"save,omitempty" jsonschema:"a path that does not exist yet, for the recording"`
}

// tracing lets one trace run at a time, since probes of several on one process add up.
var tracing = make(chan struct{}, 1)

func (a traceTool) answer(ctx context.Context, to io.Writer) error {
	const usual, longest = 5.0, 300.0
	seconds := *cmp.Or(a.Seconds, new(usual))
	if seconds <= 0 || seconds > longest {
		return fmt.Errorf("seconds must be over 0 and at most %v", longest)
	}
	pid, err := a.find()
	if err != nil {
		return err
	}
	select {
	case tracing <- struct{}{}:
		defer func() { <-tracing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	t, err := newTrace(traceFlags{output: outputFlags{path: a.Save, fresh: true}, profile: a.Profile})
	if err != nil {
		return err
	}
	options := t.options()
	options.Duration = max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
	if err := cmp.Or(tracer.Attach(ctx, pid, options), ctx.Err()); err != nil {
		t.abandon()
		return err
	}
	report, err := t.end()
	if err != nil {
		return err
	}
	if t.writeErr != nil {
		report.Warnings = append(report.Warnings, t.writeErr.Error())
	}
	return a.writeReport(to, report)
}

type reportTool struct {
	answerForm
	Recording string `json:"recording" jsonschema:"the path of a recording"`
	At        string `json:"at,omitempty" jsonschema:"peak, end, oom or a time such as 12.5s"`
}

func (a reportTool) answer(ctx context.Context, to io.Writer) error {
	when, err := attribution.ParseWhen(a.At)
	if err := cmp.Or(err, onlyFiles(a.Recording)); err != nil {
		return err
	}
	whole, err := load(ctx, a.Recording, when)
	if err != nil {
		return err
	}
	report, err := whole.report(when, attribution.Summary)
	if err != nil {
		return err
	}
	return a.writeReport(to, report)
}

type diffTool struct {
	answerForm
	Before string `json:"before" jsonschema:"the path of the recording to compare with"`
	After  string `json:"after" jsonschema:"the path of the recording to judge"`
}

func (a diffTool) answer(ctx context.Context, to io.Writer) error {
	runs, err := readRuns(ctx, a.Before, a.After, attribution.Summary)
	if err != nil {
		return err
	}
	d := compare.Runs(runs[0], runs[1])
	if a.JSON {
		return writeJSON(to, d)
	}
	return text.Diff(to, d, a.options())
}

type planTool struct {
	answerForm
	Target    string `json:"target" jsonschema:"a PID, or the path of a recording, a GGUF file or a folder with config.json"`
	Context   int64  `json:"context,omitempty" jsonschema:"tokens over all sequences"`
	Sequences int64  `json:"sequences,omitempty" jsonschema:"sequences that divide the context between them"`
	KVType    string `json:"kv_type,omitempty" jsonschema:"type of the KV cache: f16, fp8, q8_0, q4_0 and others"`
	Weights   string `json:"weights,omitempty" jsonschema:"format of the weights: FP8, INT8, AWQ, GPTQ, NF4, MXFP4, or a GGUF mix such as Q4_K_M"`
	Fit       string `json:"fit,omitempty" jsonschema:"find the longest context and best settings for this much memory, such as 24GiB"`
}

func (a planTool) answer(ctx context.Context, to io.Writer) (err error) {
	if min(a.Context, a.Sequences) < 0 || max(a.Context, a.Sequences) > plan.MaxContext {
		return fmt.Errorf("context and sequences must be between 1 and %d", plan.MaxContext)
	}
	request := plan.Request{Context: a.Context, Sequences: a.Sequences, KVType: a.KVType, Weights: a.Weights}
	if a.Fit != "" {
		err = positive{&request.Fit, "SIZE", parseMemory}.Set(a.Fit)
	}
	if err := cmp.Or(err, onlyFiles(a.Target)); err != nil {
		return err
	}
	return writePlan(ctx, to, []string{a.Target}, request, a.JSON, a.options())
}
