package code

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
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

// admitUnits charges for what dwarf.New will keep, and returns where each unit's first entry is.
func (s *source) admitUnits() (roots []dwarf.Offset) {
	const unitBytes, addressBytes = 256, 8
	// By the kind of unit: a type's has a signature and an offset, and a split one an ID.
	const typeUnit, skeleton, splitUnit, splitType = 2, 4, 5, 6
	tables := map[uint64]bool{}
	for rest := cursor(s.sections["info"]); len(rest) > 0; {
		header, offsetBytes := rest.unit()
		if len(header) == 0 {
			continue
		}
		s.kept.take(unitBytes)
		var kind, size, table uint64
		if version := header.version(); version < 5 {
			table, size = header.fixed(offsetBytes), header.fixed(1)
		} else {
			kind, size, table = header.fixed(1), header.fixed(1), header.fixed(offsetBytes)
		}
		require(size == addressBytes)
		switch kind {
		case typeUnit, splitType:
			header.skip(8 + offsetBytes)
		case skeleton, splitUnit:
			header.skip(8)
		}
		if len(header) > 0 {
			roots = append(roots, dwarf.Offset(len(s.sections["info"])-len(rest)-len(header)))
		}
		if !tables[table] {
			tables[table] = true
			s.admitAbbreviations(s.sections["abbrev"][table:])
		}
	}
	return roots
}

// admitAbbreviations is needed because the tables of many units may be ends of one long table.
func (s *source) admitAbbreviations(table cursor) {
	const abbreviationBytes, attributeBytes, implicitConstant = 96, 24, 0x21
	for table.number() != 0 {
		s.kept.take(abbreviationBytes)
		table.number()
		table.skip(1)
		for count := 1; ; count++ {
			attribute, form := table.number(), table.number()
			if attribute == 0 && form == 0 {
				break
			}
			require(count <= maxAttributes)
			s.kept.take(attributeBytes)
			if uint32(form) == implicitConstant {
				table.number()
			}
		}
	}
}

// admitLineTable charges for the paths that a LineReader will make. Each may repeat the longest folder.
func (s *source) admitLineTable(rest cursor, unitFolder int) {
	const pathBytes, defineFile = 64, 3
	table, offsetBytes := rest.unit()
	version := table.version()
	if version >= 5 {
		table.skip(2)
	}
	header := table.skip(table.fixed(offsetBytes))
	if header.skip(4); version >= 4 {
		header.skip(1)
	}
	header.skip(header.fixed(1) - 1) // The lengths of the opcodes.

	longest := unitFolder
	folder := func(length int) {
		s.kept.take(pathBytes + unitFolder + length)
		longest = max(longest, unitFolder+length)
	}
	file := func(length int) { s.kept.take(pathBytes + longest + length) }
	if version >= 5 {
		s.eachPath(&header, offsetBytes, false, folder)
		s.eachPath(&header, offsetBytes, true, file)
	} else {
		for length := header.text(); length > 0; length = header.text() {
			folder(length)
		}
		for length := header.text(); length > 0; length = header.text() {
			file(length)
			_, _, _ = header.number(), header.number(), header.number()
		}
	}
	// The program can add files. Whatever looks like that is charged for, which spares decoding it.
	for i, b := range table {
		if b != 0 {
			continue
		}
		last := i + 1
		for last < len(table) && table[last] >= 0x80 {
			last++
		}
		if last+1 < len(table) && table[last+1] == defineFile {
			name := table[last+2:]
			file(name.text())
		}
	}
}

// eachPath gives the lengths of a list of folders or files in DWARF 5.
func (s *source) eachPath(header *cursor, offsetBytes uint64, inFolders bool, visit func(length int)) {
	const mostFields, folderIndex = 8, 2
	const inline, inStr, inLineStr, number = 0x08, 0x0e, 0x1f, 0x0f
	fixedBytes := map[uint64]uint64{0x0b: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1e: 16}
	forms := make([]uint64, header.fixed(1))
	require(len(forms) <= mostFields)
	for i := range forms {
		// Folders within folders would grow with each one.
		require(header.number() != folderIndex || inFolders)
		forms[i] = header.number()
	}
	textIn := func(section cursor) int {
		section.skip(header.fixed(offsetBytes))
		return section.text()
	}
	for range header.number() {
		length := 0
		for _, form := range forms {
			switch form {
			case inline:
				length += header.text()
			case inStr:
				length += textIn(s.sections["str"])
			case inLineStr:
				length += textIn(s.sections["line_str"])
			case number:
				header.number()
			default:
				require(fixedBytes[form] > 0)
				header.skip(fixedBytes[form])
			}
		}
		visit(length)
	}
}

// cursor reads little-endian DWARF, and panics at its end.
type cursor []byte

func (c *cursor) skip(count uint64) (skipped cursor) {
	require(count <= uint64(len(*c)))
	skipped, *c = (*c)[:count], (*c)[count:]
	return skipped
}

func (c *cursor) fixed(size uint64) uint64 {
	var word [8]byte
	copy(word[:], c.skip(size))
	return binary.LittleEndian.Uint64(word[:])
}

// number reads LEB128. A negative one comes out wrong, but is of the right length.
func (c *cursor) number() (value uint64) {
	for shift := 0; ; shift += 7 {
		require(shift < 70)
		b := c.fixed(1)
		if value |= b & 0x7f << shift; b < 0x80 {
			return value
		}
	}
}

// text returns the length of a string.
func (c *cursor) text() int {
	length := bytes.IndexByte(*c, 0)
	require(length >= 0)
	c.skip(uint64(length) + 1)
	return length
}

// unit reads a length, and returns that many bytes and the size of the offsets in them.
func (c *cursor) unit() (_ cursor, offsetBytes uint64) {
	if length := c.fixed(4); length != 0xffffffff {
		return c.skip(length), 4
	}
	return c.skip(c.fixed(8)), 8
}

// version refuses a big-endian one too, which debug/dwarf would read otherwise than a cursor.
func (c *cursor) version() uint64 {
	version := c.fixed(2)
	require(version >= 2 && version <= 5)
	return version
}
