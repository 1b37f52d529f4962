package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/llmtrace/llmtrace/internal/attribution"
	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/recording"
	"github.com/llmtrace/llmtrace/internal/report/display"
)

const beginsAtCheckpoint = "it begins at a checkpoint: what was held then is counted, with its classes, sites and peaks, " +
	"but earlier failures, steps and timelines are not in it"

// readRecording passes every readable event to apply. The warning says what the file lacks at either end.
func readRecording(name string, file io.Reader, apply func(event.Event)) (warning string, err error) {
	reader, err := recording.NewReader(file)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", name, err)
	}
	// Decoding takes a third of the time, so it goes ahead on another core.
	const batchSize = 1024
	batches := make(chan []event.Event, 2)
	go func() {
		defer close(batches)
		for err == nil {
			batch := make([]event.Event, 0, batchSize)
			for err == nil && len(batch) < batchSize {
				var e event.Event
				if e, err = reader.Next(); err == nil {
					batch = append(batch, e)
				}
			}
			batches <- batch
		}
	}()
	for batch := range batches {
		for _, e := range batch {
			if _, is := e.Body.(*event.Checkpoint); is {
				warning = beginsAtCheckpoint
			}
			apply(e)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("cannot read %s: %w", name, err)
	}
	return display.Join("; ", warning, reader.Warning()), nil
}

func openRecording(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; name a recording made with -o", path, errors.Unwrap(err))
	}
	return file, nil
}

// loaded is a recording that has been read into a ledger.
type loaded struct {
	name    string
	ledger  *attribution.Ledger
	warning string
}

// load reads a recording, ready to report on a moment or on any that has a name.
func load(ctx context.Context, path string, when attribution.When) (loaded, error) {
	file, err := openRecording(path)
	if err != nil {
		return loaded{}, err
	}
	defer file.Close()
	// The next read then fails.
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	return loadFrom(path, file, when)
}

func loadFrom(name string, file io.Reader, when attribution.When) (l loaded, err error) {
	l = loaded{name: name, ledger: attribution.NewLedger()}
	l.ledger.Expect(when)
	l.warning, err = readRecording(name, file, l.ledger.Apply)
	return l, err
}

// warn repeats the warning on standard error, since not every format has a place for it.
func (l loaded) warn() {
	if l.warning != "" {
		say("warning: %s: %s", l.name, l.warning)
	}
}

func (l loaded) report(when attribution.When, detail attribution.Detail) (*attribution.Report, error) {
	report, err := l.ledger.Report(when, detail)
	if err == nil && l.warning != "" {
		report.Warnings = append(report.Warnings, l.warning)
	}
	return report, err
}

// onlyFiles refuses a pipe or a device. diff could not read one twice, and for an agent's tool it
// may be the protocol's own standard input.
func onlyFiles(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return fmt.Errorf("%s is a pipe or a device; name a file", path)
		}
	}
	return nil
}
