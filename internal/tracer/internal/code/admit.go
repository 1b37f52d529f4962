package code

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
)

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
