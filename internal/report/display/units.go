package display

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/llmtrace/llmtrace/internal/attribution"
)

// Bytes formats a size. It stops at MiB with two decimals, as llama.cpp's log does.
func Bytes(n int64) string {
	sign, size := "", math.Abs(float64(n))
	if n < 0 {
		sign = "-"
	}
	unit, divisor := "MiB", float64(1<<20)
	switch {
	case size < 1<<10:
		return fmt.Sprintf("%d B", n)
	case size < 1<<20:
		unit, divisor = "KiB", 1<<10
	}
	// Ties go to even as in C's printf, or 0.125 would differ from the log in its last digit.
	hundredths := int64(math.RoundToEven(size / divisor * 100))
	return fmt.Sprintf("%s%s.%02d %s", sign, humanize.Comma(hundredths/100), hundredths%100, unit)
}

// AlignedBytes is Bytes padded on the right, so that whole numbers line up in a right-aligned column.
func AlignedBytes(n int64) string {
	if -1<<10 < n && n < 1<<10 {
		return fmt.Sprintf("%d    B  ", n)
	}
	return Bytes(n)
}

// Amount is a figure's size, or "unavailable".
func Amount(f attribution.Figure) string {
	if f.Bytes == nil {
		return string(attribution.Unavailable)
	}
	return Bytes(*f.Bytes)
}

// AlignedAmount is Amount for a right-aligned column.
func AlignedAmount(f attribution.Figure) string {
	if f.Bytes == nil {
		return Amount(f)
	}
	return AlignedBytes(*f.Bytes)
}

// Count formats a number with its noun: "1 site", "1,200 sites".
func Count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}

// Seconds formats a moment of a trace.
func Seconds(seconds float64) string { return fmt.Sprintf("%.2f s", seconds) }

// Duration converts a report's seconds.
func Duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// Number formats a value to about three figures, or more where it is whole.
func Number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 100 || value == math.Round(value):
		return humanize.Commaf(math.Round(value))
	case size >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// Span formats a length of time that may be short.
func Span(seconds float64) string {
	if math.Abs(seconds) < 1 {
		return Number(seconds*1000) + " ms"
	}
	return Number(seconds) + " s"
}
