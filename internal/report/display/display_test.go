package display

import (
	"math"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

func TestInert(t *testing.T) {
	for in, want := range map[string]string{
		"std::vector<int> 模型 é": "std::vector<int> 模型 é",
		"\x1b[2Ja\nb\t\x7f":     `\x1b[2Ja\nb\t\x7f`,
		"\u202egnp\u2028\u009b": `\u202egnp\u2028\u009b`,
		"a\xff\xc3":             `a\xff\xc3`,
	} {
		if got := Inert(in); got != want {
			t.Errorf("Inert(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzInert(f *testing.F) {
	f.Add("a\x1b]0;x\a\u2066\xff")
	f.Fuzz(func(t *testing.T, s string) {
		got := Inert(s)
		acts := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, acts) || Inert(got) != got {
			t.Errorf("Inert(%q) = %q", s, got)
		}
	})
}

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0:             "0 B",
		-1023:         "-1023 B",
		28 << 10:      "28.00 KiB",
		1<<20 + 1<<17: "1.12 MiB",
		1<<20 + 3<<17: "1.38 MiB",
		-1218 << 20:   "-1,218.00 MiB",
		2<<20 - 1:     "2.00 MiB",
		math.MinInt64: "-8,796,093,022,208.00 MiB",
	} {
		if got := Bytes(n); got != want {
			t.Errorf("Bytes(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestWrapKeepsFlagsWhole(t *testing.T) {
	if got, want := Wrap("try a --cache-type-k q8_0", 10), []string{"try a", "--cache-type-k", "q8_0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnExitThatWasNotSeenHasNoStatus(t *testing.T) {
	if got := Exit(&attribution.Exit{Code: -1}); got != "ended with an unknown status" {
		t.Errorf("it %s", got)
	}
}
