package code

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"
)

// Function is the extent of one function, in the file's own addresses.
type Function struct{ Address, Size uint64 }

// Functions finds functions by name. A name that ends in * is a prefix, so that it holds for any
// signature. The full symbol table is passed over where it is large, as it is in libtorch.
func (o *Object) Functions(names []string) map[string]Function {
	const smallTable = 4 << 20
	found := map[string]Function{}
	table, before := o.symbols(), uint32(0)
	for _, section := range table.sections {
		start := before
		before += uint32(section.names.Size)
		if section.entries.Type == elf.SHT_SYMTAB && section.entries.Size > smallTable {
			continue
		}
		wanted := map[uint32]string{}
		for _, name := range names {
			for _, offset := range offsetsOf(name, section.names) {
				wanted[offset] = name
			}
		}
		table.each(section, func(offset uint32, s symbol) {
			name, named := wanted[offset]
			if _, known := found[name]; !named || known || !s.function {
				return
			}
			// A dot marks a piece that the compiler split off, which is not entered as the function is.
			if whole := table.nameAt(start + offset); whole == name || !strings.Contains(whole, ".") {
				found[name] = Function{s.address, s.size}
			} else {
				delete(wanted, offset)
			}
		})
	}
	return found
}

// GoFunctions is Functions for a Go program that uses cgo, stripped or not. A name is matched at its
// end, so that it holds whatever the module is called.
func (o *Object) GoFunctions(names []string) (found map[string]Function) {
	found = map[string]Function{}
	defer tolerate()
	table := o.goLineTable()
	if table == nil {
		return found
	}
	// The table counts from the start of Go's own code, which newer linkers do not write down. Two
	// functions that cgo exports give it, and must agree.
	anchors := []string{"_cgo_topofstack", "crosscall2"}
	exported, listed, starts := o.Functions(anchors), map[string]Function{}, map[string]uint64{}
	for whole, f := range goFunctions(table) {
		if anchor, is := exported[string(whole)]; is {
			if _, known := starts[string(whole)]; !known {
				starts[string(whole)] = anchor.Address - f.Address
			}
		}
		for _, name := range names {
			if bytes.HasSuffix(whole, []byte(name)) {
				listed[name] = f
			}
		}
	}
	if start := starts[anchors[0]]; len(starts) == len(anchors) && start == starts[anchors[1]] {
		for name, f := range listed {
			found[name] = Function{start + f.Address, f.Size}
		}
	}
	return found
}

// goFunctions leaves names in the table, and panics if that is damaged. debug/gosym would copy each
// name, though all may be ends of one long string.
func goFunctions(table []byte) iter.Seq2[[]byte, Function] {
	const countAt, namesAt, functionsAt, longestName = 8, 32, 64, 1 << 10
	return func(yield func([]byte, Function) bool) {
		order := binary.LittleEndian
		names, functions := table[order.Uint64(table[namesAt:]):], table[order.Uint64(table[functionsAt:]):]
		word := func(at uint64) uint64 { return uint64(order.Uint32(functions[at:])) }
		// Each has two words: its start, and where its description is. The second word of that is its name.
		for i := range order.Uint64(table[countAt:]) {
			start, end, rest := word(8*i), word(8*i+8), names[word(word(8*i+4)+4):]
			name, _, whole := bytes.Cut(rest[:min(len(rest), longestName)], []byte{0})
			if whole && start <= end && !yield(name, Function{start, end - start}) {
				return
			}
		}
	}
}

// goLineTable finds the table of Go 1.20 and later, which an external linker may merge into other data.
func (o *Object) goLineTable() []byte {
	const pointerBytes, mostFunctions = 8, 1 << 19
	instructionBytes := map[elf.Machine]byte{elf.EM_X86_64: 1, elf.EM_AARCH64: 4}[o.elf.Machine]
	header := []byte{0xf1, 0xff, 0xff, 0xff, 0, 0, instructionBytes, pointerBytes}
	for _, name := range []string{".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"} {
		if section := o.elf.Section(name); section != nil && section.Size <= maxSymbolTableBytes {
			data := o.read(section.Addr, int(section.Size))
			if at := bytes.Index(data, header); at >= 0 && at+16 <= len(data) && binary.LittleEndian.Uint64(data[at+8:]) <= mostFunctions {
				return data[at:]
			}
		}
	}
	return nil
}

// Entry returns where in the file a function begins.
func (o *Object) Entry(f Function) (uint64, error) {
	segment := o.segmentAt(f.Address)
	if segment == nil || segment.Flags&elf.PF_X == 0 {
		return 0, errors.New("it is not in the file's code")
	}
	return f.Address - segment.Vaddr + segment.Off, nil
}

// Returns lists where in the file a function's return instructions are. It fails unless every
// instruction decodes, since a probe inside an instruction would corrupt the process.
func (o *Object) Returns(f Function) ([]uint64, error) {
	const maxFunctionBytes = 1 << 20
	entry, err := o.Entry(f)
	if err != nil {
		return nil, err
	}
	body := o.read(f.Address, int(min(f.Size, maxFunctionBytes)))
	var offsets []uint64
	for at := 0; at < len(body); {
		i := decode(o.elf.Machine, body[at:])
		if i.length == 0 {
			return nil, fmt.Errorf("its instruction at +%#x is not understood", at)
		}
		if i.flow == returns {
			offsets = append(offsets, entry+uint64(at))
		}
		at += i.length
	}
	if len(offsets) == 0 {
		return nil, errors.New("it has no return instruction")
	}
	return offsets, nil
}
