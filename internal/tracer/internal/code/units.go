package code

import (
	"debug/dwarf"
	"slices"
)

// unit indexes one compilation unit. With link-time optimisation a unit can be most of a program,
// and reading it through for each address would take seconds for one stack.
type unit struct {
	lines     *dwarf.LineReader
	files     []*dwarf.LineFile
	stretches []stretch
	functions []definition
}

// stretch is a run of rows of the line table, in ascending order.
type stretch struct {
	low, high uint64
	start     dwarf.LineReaderPos
}

type definition struct {
	low, high uint64
	entry     dwarf.Offset
}

// unitAt returns nil where no unit has lines for the address.
func (s *source) unitAt(address uint64) *unit {
	i := slices.IndexFunc(s.roots, func(r definition) bool { return r.low <= address && address < r.high })
	if i < 0 {
		return nil
	}
	root := s.roots[i].entry
	if _, known := s.units[root]; !known {
		// One that panics is not tried again.
		s.units[root] = nil
		s.units[root] = s.readUnit(root)
	}
	return s.units[root]
}

func (s *source) readUnit(offset dwarf.Offset) *unit {
	entries := s.readerAt(offset)
	root := s.next(entries)
	table, hasLines := root.Val(dwarf.AttrStmtList).(int64)
	if !hasLines {
		return nil
	}
	folder, _ := root.Val(dwarf.AttrCompDir).(string)
	s.admitLineTable(s.sections["line"][table:], len(folder))
	lines, err := s.data.LineReader(root)
	if err != nil || lines == nil {
		return nil
	}
	u := &unit{lines: lines}
	const rowsInStretch = 512
	var line dwarf.LineEntry
	for rows, before := 0, lines.Tell(); lines.Next(&line) == nil; before = lines.Tell() {
		if rows > 0 {
			u.stretches[len(u.stretches)-1].high = line.Address
		}
		if rows%rowsInStretch == 0 {
			s.indexed.take(1)
			u.stretches = append(u.stretches, stretch{line.Address, line.Address, before})
		}
		if rows++; line.EndSequence {
			rows = 0
		}
	}
	u.files = lines.Files()

	// Going by depth ends the walk at an entry that is cut short, which the reader gives as an empty one for ever.
	for depth := nesting(root); depth > 0; {
		entry := s.next(entries)
		if entry == nil {
			break
		}
		if depth += nesting(entry); entry.Tag == dwarf.TagSubprogram {
			u.functions = s.index(u.functions, entry)
		}
	}
	return u
}

func (s *source) index(known []definition, entry *dwarf.Entry) []definition {
	ranges := s.ranges(entry)
	s.indexed.take(len(ranges))
	for _, r := range ranges {
		known = append(known, definition{r[0], r[1], entry.Offset})
	}
	return known
}

// nesting is how much deeper the entry after this one is.
func nesting(entry *dwarf.Entry) int {
	switch {
	case entry.Children:
		return 1
	case entry.Tag == 0:
		return -1
	}
	return 0
}

// covers passes over code that the linker dropped, which is left at address 0.
func covers(low, high, address uint64) bool { return low != 0 && low <= address && address < high }

func (u *unit) lineAt(address uint64) (file string, number int) {
	i := slices.IndexFunc(u.stretches, func(s stretch) bool { return covers(s.low, s.high, address) })
	if i < 0 {
		return "", 0
	}
	u.lines.Seek(u.stretches[i].start)
	for line := (dwarf.LineEntry{}); u.lines.Next(&line) == nil && line.Address <= address; {
		if line.File != nil {
			file, number = line.File.Name, line.Line
		}
	}
	return file, number
}

// scopes returns the function that covers address, and then those that are inlined there.
func (u *unit) scopes(s *source, address uint64) (scopes []*dwarf.Entry) {
	const mostScopes = 128
	for _, function := range slices.Backward(u.functions) {
		if !covers(function.low, function.high, address) {
			continue
		}
		entries := s.readerAt(function.entry)
		for depth := 0; (depth > 0 || scopes == nil) && len(scopes) < mostScopes; {
			entry := s.next(entries)
			if entry == nil {
				break
			}
			depth += nesting(entry)
			if scopes == nil || entry.Tag == dwarf.TagInlinedSubroutine && s.entryCovers(entry, address) {
				scopes = append(scopes, entry)
			}
		}
		break
	}
	return scopes
}

func (s *source) entryCovers(entry *dwarf.Entry, address uint64) bool {
	return slices.ContainsFunc(s.ranges(entry), func(r [2]uint64) bool { return covers(r[0], r[1], address) })
}
