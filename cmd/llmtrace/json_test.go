package main

import (
	"strings"
	"testing"
)

func TestAJSONLineHoldsNothingThatATerminalActsOn(t *testing.T) {
	var line strings.Builder
	if err := writeJSONLine(&line, []string{"\x1b\u009b\u202e\U000e0001", "é"}); err != nil {
		t.Fatal(err)
	}
	if want := `["\u001b\u009b\u202e\udb40\udc01","é"]` + "\n"; line.String() != want {
		t.Errorf("got %q, want %q", line.String(), want)
	}
}
