package code

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

// encode joins strings, bytes and words. An int is LEB128.
func encode(parts ...any) (data []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			data = append(data, part...)
		case int:
			data = binary.AppendUvarint(data, uint64(part))
		default:
			data, _ = binary.Append(data, binary.LittleEndian, part)
		}
	}
	return data
}

func withLength(parts ...any) []byte {
	data := encode(parts...)
	return encode(uint32(len(data)), data)
}

func times(count int, parts ...any) []byte { return bytes.Repeat(encode(parts...), count) }

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// crafted is DWARF for a function f at line 1 of a.c, and whatever its fields add to that.
type crafted struct {
	abbreviations, children, units, folders, files, program, ranges []byte
	// paths5 replaces the lists of folders and files with those of DWARF 5.
	paths5 []byte
	name   string
}

const craftedAddress = 0x1000

func (c crafted) sections() map[string][]byte {
	const unit, function, name, lines, low, high = 0x11, 0x2e, 0x03, 0x10, 0x11, 0x12
	const address, data1, strp, offset = 0x01, 0x0b, 0x0e, 0x17
	version, paths := encode(uint16(4)), encode(c.folders, 0, "a.c", 0, 0, 0, 0, c.files, 0)
	if c.paths5 != nil {
		version, paths = encode(uint16(5), 8, 0), c.paths5
	}
	extent := encode(uint64(craftedAddress), 16)
	return map[string][]byte{
		"abbrev": encode(1, unit, 1, lines, offset, low, address, high, data1, 0, 0,
			2, function, 0, name, strp, low, address, high, data1, 0, 0, c.abbreviations, 0),
		"info": encode(withLength(uint16(4), uint32(0), 8, 1, uint32(0), extent, 2, uint32(0), extent, c.children, 0), c.units),
		"line": withLength(version, withLength(1, 1, 1, 0, 1, 3, 0, 1, paths),
			c.program, 0, 9, 2, uint64(craftedAddress), 1, 2, 16, 0, 1, 1),
		"str":    encode("f", c.name, 0),
		"ranges": c.ranges,
	}
}

func TestCraftedDWARFTakesLittleAndGivesNoLines(t *testing.T) {
	const many, variable, function, name, ranges, external = 20000, 0x34, 0x2e, 0x03, 0x55, 0x3f
	const path, folderIndex, inline, data1, strp, number, offset, present = 1, 2, 0x08, 0x0b, 0x0e, 0x0f, 0x17, 0x19
	long := strings.Repeat("x", 16000)
	var overlapping, nested []byte
	for i := range many {
		overlapping = append(overlapping, withLength(uint16(4), uint32(22+5*i), 8, 0)...)
		nested = append(nested, encode("folder", 0, max(i-1, 0))...)
	}
	for what, c := range map[string]crafted{
		"entries that repeat a name":     {name: long, abbreviations: encode(3, variable, 0, name, strp, 0, 0), children: times(5*many, 3, uint32(0))},
		"an entry that repeats a name":   {name: long, abbreviations: encode(3, variable, 0, times(many, name, strp), 0, 0), children: encode(3, times(many, uint32(0)))},
		"attributes that take no room":   {abbreviations: encode(3, variable, 0, times(maxAttributes, external, present), 0, 0), children: times(5*many, 3)},
		"units that share abbreviations": {abbreviations: times(many, 3, variable, 0, 0, 0), units: overlapping},
		"functions that share ranges": {
			abbreviations: encode(3, function, 0, ranges, offset, 0, 0), children: times(many, 3, uint32(0)), ranges: times(1000, uint64(1), uint64(2)),
		},
		"files in a long folder":       {folders: encode(long, 0), files: times(many, "b", 0, 1, 0, 0)},
		"files that the program adds":  {folders: encode(long, 0), program: times(many, 0, 6, 3, "b", 0, 1, 0, 0)},
		"files that repeat a name":     {name: long, paths5: encode(0, 0, 1, path, strp, many, times(many, uint32(0)))},
		"folders within folders":       {paths5: encode(2, path, inline, folderIndex, number, many, nested, 1, path, inline, 2, times(2, "a.c", 0))},
		"a count of folders, and none": {paths5: encode(0, 1<<40)},
		"a count of files, and one":    {paths5: encode(0, 0, 1, path, data1, 1<<40, 0)},
	} {
		var frames []event.Frame
		sections := c.sections()
		taken := allocatedBy(func() { frames = (&debugInfo{source: readSource(sections)}).frames(craftedAddress) })
		// This counts garbage too.
		if frames != nil || taken > 200<<20 {
			t.Errorf("%s: %d frames, for %d MiB", what, len(frames), taken>>20)
		}
	}
}

func TestDWARFWithinTheLimitsGivesItsLines(t *testing.T) {
	const path, inline = 1, 0x08
	for what, c := range map[string]crafted{
		"version 4":        {},
		"version 5":        {paths5: encode(1, path, inline, 1, "/", 0, 1, path, inline, 2, times(2, "a.c", 0))},
		"an added file":    {program: encode(0, 6, 3, "b", 0, 0, 0, 0)},
		"a very long name": {name: strings.Repeat("x", 1<<20)},
	} {
		s := readSource(c.sections())
		want := event.Frame{Function: event.Clip("f" + c.name), File: "a.c", Line: 1}
		if frames := s.frames(craftedAddress); len(frames) != 1 || frames[0] != want {
			t.Errorf("%s: %.80v", what, frames)
		}
		if first := bytes.IndexByte(s.sections["str"], 0); first > maxNameBytes {
			t.Errorf("%s: a string has %d bytes", what, first)
		}
	}
}
