package code

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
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
	dwarf *dwarf.Data
	units map[dwarf.Offset]*unit
	room  room
	// symbols are those of the separate debug file, if there is one.
	symbols *symbolTable
}

func readDebugInfo(file *elf.File, files *process.Files, name string) (info *debugInfo) {
	info = &debugInfo{units: map[dwarf.Offset]*unit{}, room: maxIndexed}
	defer tolerate()
	if everywhere.MatchString(path.Base(name)) {
		return info
	}
	if file.Section(".debug_info") != nil {
		info.dwarf = readDWARF(file)
		return info
	}
	for _, candidate := range debugFiles(file, name) {
		separate, err := files.Open(candidate)
		if err != nil {
			continue
		}
		if parsed, err := parseELF(separate); err == nil && wasSplitFrom(file, parsed, separate) {
			info.dwarf, info.symbols = readDWARF(parsed), readSymbols(parsed)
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

func readDWARF(file *elf.File) *dwarf.Data {
	var size uint64
	for _, section := range file.Sections {
		if isDebugSection(section) {
			// The older kind of compression shows its true size only once it is opened.
			section.Open()
			size += min(section.Size, maxDebugBytes+1)
		}
		// debug/elf would load these, and every symbol, whatever their size. Linking has applied them already.
		relocates := section.Type == elf.SHT_RELA || section.Type == elf.SHT_REL //nolint:misspell // It is ELF's name.
		if relocates && int(section.Info) < len(file.Sections) && isDebugSection(file.Sections[section.Info]) {
			section.Type = elf.SHT_NULL
		}
	}
	if size > maxDebugBytes {
		return nil
	}
	data, _ := file.DWARF()
	return data
}

func isDebugSection(section *elf.Section) bool {
	return strings.HasPrefix(section.Name, ".debug_") || strings.HasPrefix(section.Name, ".zdebug_")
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
	if d.dwarf == nil {
		return nil
	}
	d.Lock()
	defer d.Unlock()
	defer tolerate()
	entries := d.dwarf.Reader()
	root, err := entries.SeekPC(address)
	if err != nil {
		return nil
	}
	u, known := d.units[root.Offset]
	if !known {
		u = readUnit(d.dwarf, root, entries, &d.room)
		d.units[root.Offset] = u
	}
	if u == nil {
		return nil
	}
	var here event.Frame
	here.File, here.Line = u.lineAt(address)

	var frames []event.Frame
	for _, scope := range slices.Backward(u.scopes(d.dwarf, address)) {
		here.Function = event.Clip(d.name(scope))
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
func (d *debugInfo) name(entry *dwarf.Entry) string {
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
		entries := d.dwarf.Reader()
		entries.Seek(origin)
		if entry, _ = entries.Next(); entry == nil {
			break
		}
	}
	return plain
}
