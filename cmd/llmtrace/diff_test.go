package main

import (
	"os"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

func TestADiffSaysThatItNeedsFiles(t *testing.T) {
	if _, err := readRuns(t.Context(), "demo.llmtrace", os.DevNull, attribution.Summary); err == nil || !strings.Contains(err.Error(), "name a file") {
		t.Errorf("the error is %v", err)
	}
}
