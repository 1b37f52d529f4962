package code

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// maxDebugBytes bounds the debug information that is loaded for one file.
const maxDebugBytes = 512 << 20

// everywhere matches the C library and the Python interpreter. They are on every stack, and their
// lines are not worth the memory that they take.
var everywhere = regexp.MustCompile(`^(libc\.so|(lib)?python\d)`)

// debugInfo is what a file, or the debug file that was split from it, says of its source.
type debugInfo struct {
	sync.Mutex
	source *source
	// symbols are those of the separate debug file, if there is one.
	symbols *symbolTable
}

func readDebugInfo(file *elf.File, files *process.Files, name string) (info *debugInfo) {
	info = &debugInfo{}
	defer tolerate()
	if everywhere.MatchString(path.Base(name)) {
		return info
	}
	if file.Section(".debug_info") != nil {
		info.source = readSource(debugSections(file))
		return info
	}
	for _, candidate := range debugFiles(file, name) {
		separate, err := files.Open(candidate)
		if err != nil {
			continue
		}
		if parsed, err := parseELF(separate); err == nil && wasSplitFrom(file, parsed, separate) {
			info.source, info.symbols = readSource(debugSections(parsed)), readSymbols(parsed)
			break // The symbols keep the file open.
		}
		_ = separate.Close()
	}
	return info
}

// wasSplitFrom reports whether a debug file is of this very build. That of another would name the
// wrong functions and lines. Without a build ID, the debug link ends with the debug file's checksum.
func wasSplitFrom(file, debug *elf.File, content io.ReaderAt) bool {
	if id := buildID(file); len(id) > 0 {
		return bytes.Equal(id, buildID(debug))
	}
	link, sum := smallSection(file, ".gnu_debuglink"), crc32.NewIEEE()
	_, err := io.Copy(sum, io.NewSectionReader(content, 0, maxDebugBytes+maxSymbolTableBytes))
	return err == nil && bytes.HasSuffix(link, binary.LittleEndian.AppendUint32(nil, sum.Sum32()))
}

// debugSections loads those that lines and functions need, by the ends of their names. debug/elf
// would load the rest too, with their relocations and every symbol.
func debugSections(file *elf.File) map[string][]byte {
	sections, left := map[string][]byte{}, uint64(maxDebugBytes)
	for _, name := range []string{"info", "abbrev", "line", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists"} {
		section := cmp.Or(file.Section(".debug_"+name), file.Section(".zdebug_"+name))
		if section == nil {
			continue
		}
		// The older kind of compression shows its true size only once it is opened.
		if section.Open(); section.Size > left {
			return nil
		}
		data, err := section.Data()
		if err != nil {
			return nil
		}
		sections[name], left = data, left-section.Size
	}
	return sections
}

func smallSection(file *elf.File, name string) []byte {
	section := file.Section(name)
	if section == nil || section.Size > 4096 {
		return nil
	}
	data, _ := section.Data()
	return data
}

func buildID(file *elf.File) []byte {
	const noteHeaderBytes = 16
	note := smallSection(file, ".note.gnu.build-id")
	return note[min(noteHeaderBytes, len(note)):]
}

// debugFiles lists the places where debuggers look for a file's debug information.
func debugFiles(file *elf.File, name string) []string {
	var places []string
	if id := buildID(file); len(id) > 1 {
		places = append(places, fmt.Sprintf("/usr/lib/debug/.build-id/%x/%x.debug", id[:1], id[1:]))
	}
	if link, _, found := bytes.Cut(smallSection(file, ".gnu_debuglink"), []byte{0}); found {
		folder := path.Dir(name)
		for _, folder := range []string{folder, path.Join(folder, ".debug"), path.Join("/usr/lib/debug", folder)} {
			places = append(places, path.Join(folder, string(link)))
		}
	}
	return places
}

// Frames names the code at an address: the functions inlined there, then the one that holds them.
func (o *Object) Frames(address uint64) []event.Frame {
	info := o.debug()
	frames := info.frames(address)
	if len(frames) == 0 {
		frames = []event.Frame{{}}
	}
	name := o.symbols().functionAt(address)
	if name == "" && info.symbols != nil {
		name = info.symbols.functionAt(address)
	}
	if name != "" {
		frames[len(frames)-1].Function = name
	}
	for i := range frames {
		frames[i].Function, frames[i].File = event.Clip(frames[i].Function), event.Clip(frames[i].File)
	}
	return frames
}

func (d *debugInfo) frames(address uint64) []event.Frame {
	d.Lock()
	defer d.Unlock()
	if d.source == nil {
		return nil
	}
	frames := d.source.frames(address)
	if d.source.steps < 0 {
		// The next address would cost as much.
		d.source = nil
		return nil
	}
	return frames
}

func (s *source) frames(address uint64) []event.Frame {
	defer tolerate()
	s.steps = s.stepsForAddress
	u := s.unitAt(address)
	if u == nil {
		return nil
	}
	var here event.Frame
	here.File, here.Line = u.lineAt(address)

	var frames []event.Frame
	for _, scope := range slices.Backward(u.scopes(s, address)) {
		here.Function = event.Clip(s.name(scope))
		frames = append(frames, here)
		file, _ := scope.Val(dwarf.AttrCallFile).(int64)
		line, _ := scope.Val(dwarf.AttrCallLine).(int64)
		here = event.Frame{Line: int(line)}
		if file >= 0 && file < int64(len(u.files)) && u.files[file] != nil {
			here.File = u.files[file].Name
		}
	}
	if len(frames) == 0 {
		frames = append(frames, here)
	}
	return frames
}

// name follows an entry to its declaration, where the qualified name is.
func (s *source) name(entry *dwarf.Entry) string {
	const maxHops = 4
	plain := ""
	for range maxHops {
		if mangled, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
			return readable(mangled)
		}
		if name, ok := entry.Val(dwarf.AttrName).(string); ok {
			plain = name
		}
		origin, ok := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			if origin, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset); !ok {
				break
			}
		}
		if entry = s.next(s.readerAt(origin)); entry == nil {
			break
		}
	}
	return plain
}
