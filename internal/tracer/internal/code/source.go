package code

import (
	"bytes"
	"debug/dwarf"
)

// debug/dwarf trusts its input: it allocates for any count, and copies a string for each mention. So
// what it reads in one call is measured first, and what it reads piece by piece is counted.
const (
	// maxIndexed bounds the stretches and address ranges that are kept for one file. A few bytes of
	// DWARF can stand for hundreds of either.
	maxIndexed = 1 << 20
	// maxKeptBytes bounds the units, abbreviations and file names of one file.
	maxKeptBytes = 256 << 20
	// A list is read whole, into five times its size.
	maxRangeListBytes = 32 << 20
	maxAttributes     = 64
	// For each byte of DWARF, so much may be kept, and so many steps taken for one address. A step is
	// an entry, an attribute, a range or bytesInStep of a name.
	keptPerByte, stepsPerByte, bytesInStep = 32, 4, 64
)

// room counts down a budget.
type room int

// take panics past the limit, as debug/dwarf does on damage.
func (r *room) take(count int) {
	*r -= room(count)
	require(*r >= 0)
}

func require(holds bool) {
	if !holds {
		panic("the DWARF is damaged or past a limit")
	}
}

// source is a file's DWARF, with its budgets.
type source struct {
	data     *dwarf.Data
	sections map[string][]byte
	// roots are the address ranges of the units.
	roots []definition
	units map[dwarf.Offset]*unit

	indexed, kept, steps, stepsForAddress room
	// rootSteps is what the costliest unit's first entry takes.
	rootSteps int
}

// readSource returns nil for DWARF that is damaged or past a limit.
func readSource(sections map[string][]byte) *source {
	defer tolerate()
	// Small files get the budgets of one of this size.
	size := room(64 << 10)
	for _, section := range sections {
		size += room(len(section))
	}
	s := &source{
		sections: sections, units: map[dwarf.Offset]*unit{}, indexed: maxIndexed,
		kept: min(keptPerByte*size, maxKeptBytes), steps: stepsPerByte * size, stepsForAddress: stepsPerByte * size,
	}
	require(len(sections["rnglists"]) <= maxRangeListBytes)
	cutLongStrings(sections["str"])
	cutLongStrings(sections["line_str"])
	roots := s.admitUnits()

	var err error
	s.data, err = dwarf.New(sections["abbrev"], nil, nil, sections["info"], sections["line"], nil, sections["ranges"], sections["str"])
	require(err == nil)
	for name, section := range sections {
		require(s.data.AddSection(".debug_"+name, section) == nil)
	}
	for _, offset := range roots {
		before := s.steps
		root := s.next(s.readerAt(offset))
		require(root != nil)
		s.rootSteps = max(s.rootSteps, int(before-s.steps))
		for _, field := range root.Field {
			if field.Class == dwarf.ClassString {
				// debug/dwarf has read the entry once before, when an index may have led to another string.
				s.steps.take(maxNameBytes / bytesInStep)
			}
		}
		s.roots = s.index(s.roots, root)
	}
	return s
}

// cutLongStrings ends each where a name would be cut anyway. Templates do make longer ones.
func cutLongStrings(section []byte) {
	for len(section) > maxNameBytes {
		end := bytes.LastIndexByte(section[:maxNameBytes+1], 0)
		if end < 0 {
			end, section[maxNameBytes] = maxNameBytes, 0
		}
		section = section[end+1:]
	}
}

func (s *source) readerAt(offset dwarf.Offset) *dwarf.Reader {
	entries := s.data.Reader()
	entries.Seek(offset)
	return entries
}

// next returns nil at the end, and at damage.
func (s *source) next(entries *dwarf.Reader) *dwarf.Entry {
	entry, _ := entries.Next()
	if entry == nil {
		return nil
	}
	steps := 1
	for _, field := range entry.Field {
		name, _ := field.Val.(string)
		steps += 1 + len(name)/bytesInStep
	}
	s.steps.take(steps)
	return entry
}

func (s *source) ranges(entry *dwarf.Entry) [][2]uint64 {
	if entry.Tag != dwarf.TagCompileUnit && entry.AttrField(dwarf.AttrRanges) != nil {
		// debug/dwarf reads the unit's first entry again for each list.
		s.steps.take(s.rootSteps)
	}
	ranges, _ := s.data.Ranges(entry)
	s.steps.take(len(ranges))
	return ranges
}
