package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/llmtrace/llmtrace/internal/attribution/plan"
)

// positive is a flag that takes a quantity as people type it.
type positive struct {
	value *int64
	kind  string
	parse func(string) (int64, error)
}

func (p positive) Type() string { return p.kind }

func (p positive) String() string { return strconv.FormatInt(*p.value, 10) }

func (p positive) Set(text string) (err error) {
	if *p.value, err = p.parse(text); err == nil && *p.value == 0 {
		return errors.New("it must be more than 0; leave the flag out to keep the target's own")
	}
	return err
}

// parseSize reads a size as people type it. MB is a million bytes, and MiB is 1024 KiB.
func parseSize(text string) (int64, error) {
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("the comma in %q could mark decimals or thousands; write it as 1.5GiB or 1500MiB", text)
	}
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is no size; write it as 64MiB or 2GB", text)
	}
	return int64(size), nil
}

// parseMemory refuses a bare small number, by which people mean gigabytes or megabytes.
func parseMemory(text string) (int64, error) {
	if bytes, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && 0 < bytes && bytes < 1<<20 {
		return 0, errors.New("give its unit, as in 24GiB or 24GB")
	}
	return parseSize(text)
}

var countPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?|\d{1,3}(?:[,_ ]\d{3})+) ?([km]?)$`)

// parseCount reads a count as model cards write it: 32k is 32,768.
func parseCount(text string) (int64, error) {
	match := countPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, errors.New("it is no count; write it as 8192 or 32k")
	}
	number, _ := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "", " ", "").Replace(match[1]), 64) // The pattern admits only numbers.
	number *= map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20}[match[2]]
	switch {
	case number != math.Trunc(number) || match[2] == "" && strings.Contains(match[1], "."):
		return 0, errors.New("it is no whole number; write it as 8192 or 32k")
	case number > plan.MaxContext:
		return 0, fmt.Errorf("it is over the limit of %d", plan.MaxContext)
	}
	return int64(number), nil
}
