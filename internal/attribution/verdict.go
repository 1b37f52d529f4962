package attribution

import "path"

// strength ranks evidence.
type strength uint8

const (
	// byNothing still has a measured size, and "no known class" is no guess.
	byNothing strength = iota
	byRule
	// byElimination is bookkeeping that shows what memory is not.
	byElimination
	byStack
	byBookkeeping
)

// verdict is a class with its evidence. It is never modified, so blocks share it.
type verdict struct {
	class Class
	// part names the share of the class: "model", "scratch pool".
	part     string
	source   string
	strength strength
}

func (v *verdict) basis() Basis {
	if v.strength == byRule {
		return Inferred
	}
	return Measured
}

var (
	unclassified = &verdict{class: Other, part: "allocations", source: "traced calls of no known purpose"}
	// unusedMapping is what is left of a mapped model file once its tensors are counted where they are.
	unusedMapping = &verdict{
		class: Other, part: "model file outside tensors", strength: byElimination,
		source: "mapped pages of the model file that hold no live tensor",
	}
	segmentRemainder = &verdict{
		class: Slack, part: "free in segments", strength: byElimination,
		source: "the allocator's segments less the tensors in them",
	}
)

func mappedFileVerdict(file string) *verdict {
	return &verdict{class: Weights, part: "mapped file", source: "the size of the mapping of " + path.Base(file), strength: byRule}
}

// booked is a verdict that a runtime's own bookkeeping gives.
func booked(class Class, part, source string) *verdict {
	return &verdict{class: class, part: part, source: source, strength: byBookkeeping}
}
