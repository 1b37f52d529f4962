package code

import (
	"debug/elf"
	"debug/gosym"
	"os"
	"slices"
	"testing"
)

func TestAReturnIsNeverFoundInsideAnotherInstruction(t *testing.T) {
	for _, c := range []struct {
		name, text string
		machine    elf.Machine
		length     int
		returns    bool
	}{
		{"ret", "\xc3", elf.EM_X86_64, 1, true},
		{"rep ret", "\xf3\xc3", elf.EM_X86_64, 2, true},
		{"mov %eax,%ebx", "\x89\xc3", elf.EM_X86_64, 2, false},
		{"endbr64", "\xf3\x0f\x1e\xfa\xc3", elf.EM_X86_64, 4, false},
		{"vmovaps, which is refused", "\xc5\xf8\x28\xc3", elf.EM_X86_64, 0, false},
		{"an instruction cut short", "\xe8\xc3", elf.EM_X86_64, 0, false},
		{"ret on ARM", "\xc0\x03\x5f\xd6", elf.EM_AARCH64, 4, true},
		{"nop on ARM", "\x1f\x20\x03\xd5", elf.EM_AARCH64, 4, false},
	} {
		if got := decode(c.machine, []byte(c.text)); got.length != c.length || (got.flow == returns) != c.returns {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestGoFunctionsAreThoseThatDebugGosymReads(t *testing.T) {
	self, err := elf.Open(os.Args[0])
	if err != nil {
		t.Skip("the test is not an ELF file: ", err)
	}
	defer func() { _ = self.Close() }()
	data := (&Object{elf: self}).goLineTable()
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, 0))
	if err != nil || len(table.Funcs) < 1000 {
		t.Fatal(err)
	}
	left := slices.DeleteFunc(table.Funcs, func(f gosym.Func) bool { return len(f.Name) >= 1<<10 })
	for name, got := range goFunctions(data) {
		if want := left[0]; string(name) != want.Name || got != (Function{want.Entry, want.End - want.Entry}) {
			t.Fatalf("got %s at %+v, want %s at %d to %d", name, got, want.Name, want.Entry, want.End)
		}
		left = left[1:]
	}
	if len(left) > 0 {
		t.Errorf("%d functions are missing", len(left))
	}
}

func TestGoFunctionsThatShareALongNameAreNotCopied(t *testing.T) {
	const count, nameBytes, headerBytes = 2000, 1 << 20, 72
	names := encode("main", 0, times(nameBytes, "x"), 0)
	var functions, descriptions []byte
	for i := range uint32(count) {
		functions = append(functions, encode(16*i, 8*count+4+8*i)...)
		descriptions = append(descriptions, encode(16*i, 5*i)...)
	}
	header := [headerBytes / 8]uint64{1: count, 4: headerBytes, 8: uint64(headerBytes + len(names))}
	table := encode(header, names, functions, uint32(16*count), descriptions)
	var found []string
	taken := allocatedBy(func() {
		for name := range goFunctions(table) {
			found = append(found, string(name))
		}
	})
	if !slices.Equal(found, []string{"main"}) || taken > nameBytes {
		t.Errorf("found %d functions, for %d bytes", len(found), taken)
	}
}
