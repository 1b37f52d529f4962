//go:build linux

package process

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
)

// Mapping is one range of an address space.
type Mapping struct {
	Start, End uint64
	// Offset is the position of Start in the file.
	Offset uint64
	// Path is a file's path, a name in brackets such as "[heap]", or empty.
	Path                                   string
	Readable, Writable, Executable, Shared bool
}

// IsFile reports whether a file backs the mapping.
func (m Mapping) IsFile() bool { return strings.HasPrefix(m.Path, "/") }

// IsAnonymous reports whether the mapping is plain memory from mmap, which the process may have named.
func (m Mapping) IsAnonymous() bool { return m.Path == "" || strings.HasPrefix(m.Path, "[anon:") }

// IsPrivateData reports whether the process may write to the mapping without others seeing it.
func (m Mapping) IsPrivateData() bool { return m.Readable && m.Writable && !m.Shared }

// Mappings is an address space, in ascending order.
type Mappings []Mapping

// ReadMappings reads a process's address space.
func ReadMappings(pid int) (Mappings, error) {
	text, err := os.ReadFile(Path(LiveThread(pid), "maps"))
	if err != nil {
		return nil, err
	}
	var mappings Mappings
	for line := range strings.Lines(string(text)) {
		mapping, ok := parseMapping(strings.TrimSuffix(line, "\n"))
		if !ok {
			return nil, fmt.Errorf("process %d has a mapping that cannot be read: %q", pid, line)
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

// parseMapping keeps the path as it is, where procfs would squeeze its spaces.
func parseMapping(line string) (m Mapping, ok bool) {
	const addresses, permissions, offset, path, count = 0, 1, 2, 5, 6
	fields := strings.SplitN(line, " ", count)
	if len(fields) != count || len(fields[permissions]) != len("rwxs") {
		return m, false
	}
	ok = true
	number := func(text string) uint64 {
		value, err := strconv.ParseUint(text, 16, 64)
		ok = ok && err == nil
		return value
	}
	start, end, _ := strings.Cut(fields[addresses], "-")
	m.Start, m.End, m.Offset = number(start), number(end), number(fields[offset])
	allows := fields[permissions]
	m.Readable, m.Writable, m.Executable, m.Shared = allows[0] == 'r', allows[1] == 'w', allows[2] == 'x', allows[3] == 's'
	m.Path = strings.TrimSuffix(strings.TrimLeft(fields[path], " "), " (deleted)")
	return m, ok
}

// Find returns the mapping that holds address.
func (all Mappings) Find(address uint64) (Mapping, bool) {
	i := sort.Search(len(all), func(i int) bool { return all[i].End > address })
	if i == len(all) || all[i].Start > address {
		return Mapping{}, false
	}
	return all[i], true
}

// IsCode reports whether address lies in an executable file mapping.
func (all Mappings) IsCode(address uint64) bool {
	mapping, found := all.Find(address)
	return found && mapping.Executable && mapping.IsFile()
}

// Cover reports whether every byte of a range is mapped and readable.
func (all Mappings) Cover(address, length uint64) bool {
	end := address + length
	if end < address {
		return false
	}
	for address < end {
		mapping, found := all.Find(address)
		if !found || !mapping.Readable {
			return false
		}
		address = mapping.End
	}
	return true
}

// InUse returns an address that the process itself has touched, so that reading it changes nothing:
// the top of its first stack, where its arguments are.
func (all Mappings) InUse() uint64 {
	for _, mapping := range all {
		if mapping.Path == "[stack]" {
			return mapping.End - 1
		}
	}
	if len(all) == 0 {
		return 0
	}
	return all[0].Start
}
