package attribution

import (
	"cmp"
	"encoding/json"
	"fmt"
)

// Basis says how far a figure can be trusted.
type Basis string

// The bases.
const (
	// Measured means that size and class were both read from the process, its calls or the driver.
	Measured Basis = "measured"
	// Inferred means that the class rests on a rule or formula, which the source names.
	Inferred Basis = "inferred"
	// Projected is a what-if.
	Projected Basis = "projected"
	// Unavailable figures have no bytes, and a reason.
	Unavailable Basis = "unavailable"
)

// Figure is a number of bytes with its provenance.
type Figure struct {
	// Name is set on parts only.
	Name   string `json:"name,omitempty"`
	Bytes  *int64 `json:"bytes"`
	Basis  Basis  `json:"basis"`
	Source string `json:"source,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Parts sum to Bytes.
	Parts []Figure `json:"parts,omitempty"`
}

// Value returns the bytes, or 0 for an unavailable figure. Check Basis before showing it.
func (f Figure) Value() int64 {
	if f.Bytes == nil {
		return 0
	}
	return *f.Bytes
}

func figure(bytes int64, basis Basis, source string) Figure {
	return Figure{Bytes: &bytes, Basis: basis, Source: source}
}

func unavailable(reason string) Figure {
	return Figure{Basis: Unavailable, Reason: reason}
}

// Class is what memory is used for.
type Class uint8

// The classes, in the order in which they are shown. Range over ClassCount to visit each.
const (
	Weights Class = iota
	KVCache
	Activations
	Workspace
	Slack
	Driver
	Other
	ClassCount
)

var classNames = [ClassCount]string{"weights", "kv_cache", "activations", "workspace", "slack", "driver", "other"}

func (c Class) String() string { return classNames[c] }

// MarshalText gives a class its name in JSON.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (c *Class) UnmarshalText(text []byte) error {
	for class := range ClassCount {
		if class.String() == string(text) {
			*c = class
			return nil
		}
	}
	return fmt.Errorf("unknown class %q", text)
}

// Classes holds one figure a class. In JSON it is an object keyed by class name.
type Classes [ClassCount]Figure

// MarshalJSON implements json.Marshaler.
func (c Classes) MarshalJSON() ([]byte, error) {
	byClass := make(map[Class]Figure, ClassCount)
	for class := range ClassCount {
		byClass[class] = c[class]
	}
	return json.Marshal(byClass)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Classes) UnmarshalJSON(data []byte) error {
	var byClass map[Class]Figure
	err := json.Unmarshal(data, &byClass)
	for class, f := range byClass {
		c[class] = f
	}
	return err
}

// measured is a driver's figure, or else unavailable because of problem.
func measured(bytes *uint64, source, problem string) Figure {
	if bytes == nil {
		return unavailable(problem)
	}
	return figure(bytesOf(*bytes), Measured, source)
}

// bytesOf caps a size that was read, so that it is never negative and a few can be added.
func bytesOf(count uint64) int64 { return int64(min(count, 1<<60)) }

func largestFirst(a, b Figure) int {
	return cmp.Or(cmp.Compare(b.Value(), a.Value()), cmp.Compare(a.Name, b.Name))
}
