package display

import (
	"strings"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// Look tells a class from the others, with or without colour.
type Look struct {
	Glyph string
	// ANSI is one of the 16 terminal colours, which follow the user's theme.
	ANSI uint8
	// RGB is from the Okabe-Ito palette, made for colour-blind readers.
	RGB string
}

// Looks is indexed by class.
var Looks = [attribution.ClassCount]Look{
	attribution.Weights:     {"█", 4, "#56b4e9"},
	attribution.KVCache:     {"▒", 2, "#2fbf96"},
	attribution.Activations: {"+", 6, "#f0e442"},
	attribution.Workspace:   {"#", 3, "#e69f00"},
	attribution.Slack:       {"░", 8, "#bbbbbb"},
	attribution.Driver:      {"=", 5, "#cc79a7"},
	attribution.Other:       {"o", 1, "#ee7a45"},
}

// ClassName is a class as prose has it: "kv cache".
func ClassName(c attribution.Class) string { return className(c.String()) }

func className(name string) string { return strings.ReplaceAll(name, "_", " ") }
