package code

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

const smallSource = `
static inline int twice(int x) { return 2 * x; }
int first(int x) { return twice(x) + 1; }
int first_of_all(int x) { return x ? first(x - 1) : 7; }
int piece(void) __asm__("split.cold");
int piece(void) { return 3; }`

func smallLibrary(t testing.TB) string {
	library := filepath.Join(t.TempDir(), "small.so")
	compiler := exec.Command("cc", "-O1", "-g", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", "-o", library, "-xc", "-")
	compiler.Stdin = strings.NewReader(smallSource)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return library
}

func content(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFunctionsAreFoundByNameOrPrefix(t *testing.T) {
	object := open(t, smallLibrary(t))
	symbols, err := object.elf.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	extent := func(name string) Function {
		s := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })]
		return Function{s.Value, s.Size}
	}
	want := map[string]Function{"first": extent("first"), "first_of*": extent("first_of_all")}
	if got := object.Functions([]string{"first", "first_of*", "split*", "all", "absent"}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnELFHeaderCannotClaimHugeTables(t *testing.T) {
	const class, segmentBytes, sectionTable, sectionCount, namesIndex = 4, 54, 40, 60, 62
	good, order := content(t, smallLibrary(t)), binary.LittleEndian
	names := int(order.Uint64(good[sectionTable:])) + 64*int(order.Uint16(good[namesIndex:]))
	for _, c := range []struct {
		at    int
		value any
		want  string
	}{
		{class, uint8(elf.ELFCLASS32), "not a 64-bit"},
		{segmentBytes, uint16(65535), "wrong size"},
		{sectionCount, uint16(0), "over 4096 sections"},
		{sectionCount, uint16(60000), "over 4096 sections"},
		{sectionTable, uint64(1 << 63), "cut short"},
		{names + 32, uint64(1 << 40), "over 64 KiB"},
		{names + 8, uint64(elf.SHF_COMPRESSED), "compressed"},
	} {
		bad := bytes.Clone(good)
		_, _ = binary.Encode(bad[c.at:], order, c.value)
		if _, err := parseELF(bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v at %d gave %v, want %q", c.value, c.at, err, c.want)
		}
	}
}

func TestAUnitIsIndexedOnlyWhileThereIsRoom(t *testing.T) {
	library := open(t, smallLibrary(t))
	index := func(left room) *unit {
		defer tolerate()
		s := readSource(debugSections(library.elf))
		s.indexed = left
		return s.unitAt(s.roots[0].low)
	}
	if u := index(maxIndexed); u == nil || len(u.functions) != 3 {
		t.Errorf("with room the unit is %+v", u)
	}
	if u := index(2); u != nil {
		t.Errorf("without room the unit is %+v", u)
	}
}

func TestAMappingWithoutLengthChangesNoSpace(t *testing.T) {
	space := Space{}.WithNew(nil, process.Mapping{Start: 4096, End: 8192, Path: "/a", Executable: true})
	for _, end := range []uint64{0, 16384} {
		if got := space.WithNew(nil, process.Mapping{Start: 16384, End: end, Path: "/b", Executable: true}); len(got) != 1 {
			t.Errorf("the space has %d modules", len(got))
		}
	}
}

func FuzzObject(f *testing.F) {
	f.Add(content(f, smallLibrary(f)))
	files := process.NewFiles(os.Getpid(), nil)
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "fuzzed.so")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		object, err := openObject(files, process.Mapping{Path: path})
		if err != nil {
			return
		}
		// The next file may get its inode, and so pass for it.
		defer func() { objects.Lock(); clear(objects.byIdentity); objects.Unlock(); _ = object.file.Close() }()
		object.MayThrow()
		object.GoFunctions([]string{"main"})
		for name, function := range object.Functions([]string{"first", "first_of*"}) {
			offset, _ := object.EntryOffset(name)
			returns, _ := object.Returns(function)
			for _, exit := range append(returns, object.Exits(offset)...) {
				if exit >= uint64(len(data)) {
					t.Errorf("%s returns at %d, outside the file", name, exit)
				}
			}
			object.Rule(function.Address)
			if len(object.Frames(function.Address)) == 0 {
				t.Errorf("%s has no frame", name)
			}
		}
	})
}
