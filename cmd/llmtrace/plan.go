package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/attribution/plan"
	"github.com/llmtrace/llmtrace/internal/report/text"
	"github.com/llmtrace/llmtrace/internal/tracer"
)

const planTargets = "name a PID, a recording, a GGUF file or a folder with config.json"

func planCommand() *cobra.Command {
	var request plan.Request
	var json bool
	command := &cobra.Command{
		Use:   "plan PID|RECORDING|GGUF|FOLDER",
		Short: "Project what other settings would save",
		Long: "Projects weights and KV cache, tensor by tensor, for other quantisations, contexts and placements.\n" +
			"It reads only a model's headers, and changes nothing.",
		Args: atLeastOne,
		RunE: func(command *cobra.Command, arguments []string) error {
			return writePlan(command.Context(), os.Stdout, arguments, request, json, textOptions(os.Stdout, false))
		},
	}
	flags := command.Flags()
	flags.Var(positive{&request.Context, "N", parseCount}, "ctx", "tokens over all sequences, such as 8192 or 32k (k is 1024)")
	flags.Var(positive{&request.Sequences, "N", parseCount}, "parallel", "sequences that divide the context between them")
	flags.BoolVar(&request.Unified, "kv-unified", false, "let llama.cpp's sequences share the whole context")
	flags.StringVar(&request.KVType, "kv-type", "", "type of the KV cache: f16, fp8, q8_0, q4_0 and others")
	flags.StringVar(&request.Weights, "weights", "", "format of the weights: FP8, INT8, AWQ, GPTQ, NF4, MXFP4, or a GGUF mix such as Q4_K_M")
	flags.Var(positive{&request.Fit, "SIZE", parseMemory}, "fit", "find the longest context and best settings for this much memory, such as 24GiB")
	flags.Var(positive{&request.Reserve, "SIZE", parseMemory}, "reserve", "with --fit, leave this much for the driver and unmeasured workspace")
	flags.BoolVar(&json, "json", false, "write the plan as JSON")
	return command
}

func writePlan(ctx context.Context, to io.Writer, arguments []string, request plan.Request, json bool, options text.Options) error {
	subject, err := planSubject(ctx, arguments)
	if err != nil {
		return err
	}
	projection, err := subject.Make(request)
	if err != nil {
		return err
	}
	if json {
		return writeJSON(to, projection)
	}
	return text.Plan(to, projection, options)
}

// planSubject takes a number for a PID, unless it is written as a path.
func planSubject(ctx context.Context, arguments []string) (*plan.Subject, error) {
	target := arguments[0]
	if strings.Trim(target, "0123456789 \n") == "" && target != "" {
		pid, err := targetPID(arguments)
		if err != nil {
			return nil, err
		}
		ledger, report, err := inspectLedger(pid)
		if err != nil {
			return nil, err
		}
		return subjectIn(fmt.Sprint("process ", pid), ledger, attribution.End, report)
	}
	// A shell expands model-*.gguf to every shard, and the first leads to the others.
	if len(arguments) > 1 && shardSuffix.ReplaceAllString(arguments[len(arguments)-1], "") != shardSuffix.ReplaceAllString(target, "") {
		return nil, fmt.Errorf("got %d targets; name one, and quote a size with a space in it, as in --fit '24 GiB'", len(arguments))
	}
	model, err := tracer.ReadModel(target)
	if pathErr, isPath := errors.AsType[*fs.PathError](err); isPath {
		return nil, fmt.Errorf("cannot read %s: %w; %s", pathErr.Path, pathErr.Err, planTargets)
	} else if err == nil {
		return plan.FromFile(model), nil
	} else if !errors.Is(err, tracer.ErrNotAModel) {
		return nil, err
	}
	recording, err := load(ctx, target, attribution.Default)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, planTargets)
	}
	recording.warn()
	report, err := recording.report(attribution.Default, attribution.Summary)
	if err != nil {
		return nil, err
	}
	return subjectIn(target, recording.ledger, attribution.Default, report)
}

var shardSuffix = regexp.MustCompile(`-\d{5}-of-\d{5}\.(gguf|safetensors)$`)

func subjectIn(name string, ledger *attribution.Ledger, when attribution.When, report *attribution.Report) (*plan.Subject, error) {
	subject, err := plan.FromLedger(ledger, when, report)
	if err != nil {
		return nil, fmt.Errorf("%w in %s; name the model's GGUF file or folder instead", err, name)
	}
	return subject, nil
}

// writeProjected ends inspect's text with the best options, if there is a model to plan for.
func writeProjected(to io.Writer, ledger *attribution.Ledger, report *attribution.Report, options text.Options) error {
	subject, err := plan.FromLedger(ledger, attribution.End, report)
	if errors.Is(err, plan.ErrNoModel) {
		return nil
	} else if err != nil {
		return err
	}
	projection, err := subject.Make(plan.Request{})
	if err != nil {
		return err
	}
	return text.Projected(to, projection, options)
}
