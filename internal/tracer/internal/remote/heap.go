package remote

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"regexp"
	"slices"

	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Heap is the memory in which a process keeps its small objects.
type Heap struct {
	io.ReaderAt
	Mappings process.Mappings
	Pages    Pages
	// Allocator names the library that has replaced glibc's malloc, if any.
	Allocator string
	// Swapped is how many bytes the last Scan passed over because they were in swap.
	Swapped uint64

	glibc bool
	// data is sorted, and holds what Scan is not to read.
	data []Range
}

var otherAllocator = regexp.MustCompile(`^lib(jemalloc|tcmalloc|mimalloc|asan|tsan|tbbmalloc_proxy|snmalloc)|^ld-(musl)`)

// NewHeap returns the heap of a process.
func NewHeap(memory io.ReaderAt, mappings process.Mappings, pages Pages) *Heap {
	h := &Heap{ReaderAt: memory, Mappings: mappings, Pages: pages}
	hasLibc, hasBreak := linksGlibc(memory, mappings), false
	for _, mapping := range mappings {
		name := path.Base(mapping.Path)
		hasBreak = hasBreak || name == "[heap]"
		if match := otherAllocator.FindStringSubmatch(name); match != nil {
			h.Allocator = match[1] + match[2]
		}
	}
	h.glibc = hasLibc && hasBreak && h.Allocator == ""
	return h
}

// linksGlibc knows a static program by a message of glibc's malloc among its constants.
func linksGlibc(memory io.ReaderAt, mappings process.Mappings) bool {
	if slices.ContainsFunc(mappings, func(m process.Mapping) bool { return glibcName.MatchString(m.Path) }) {
		return true
	}
	const maxBytes = 32 << 20
	return slices.ContainsFunc(mappings, func(m process.Mapping) bool {
		constants := m.Path == mappings[0].Path && m.IsFile() && m.Readable && !m.Writable && !m.Executable && m.End-m.Start <= maxBytes
		return constants && bytes.Contains(Read(memory, m.Start, int(m.End-m.Start)), []byte("free(): invalid next size"))
	})
}

var glibcName = regexp.MustCompile(`/libc(\.so\.6|-2\.\d+\.so)$`)

// ranges returns where small objects can be. Under glibc that is its arenas, which leaves out every
// large allocation without looking at it. Otherwise it is all private anonymous memory.
func (h *Heap) ranges() []Range {
	const arenaBytes = 64 << 20
	var ranges []Range
	for _, mapping := range h.Mappings {
		switch {
		case !mapping.IsPrivateData():
		case mapping.Path == "[heap]" || mapping.IsAnonymous() && !h.glibc:
			ranges = append(ranges, Range{mapping.Start, mapping.End})
		case mapping.IsAnonymous():
			for start := (mapping.Start + arenaBytes - 1) &^ (arenaBytes - 1); start < mapping.End; start += arenaBytes {
				resident, swapped := h.Pages.Resident(Range{start, start + 32})
				if h.Swapped += swapped; len(resident) == 0 {
					continue
				}
				// A thread's heap begins with its arena, the previous heap, its size and its capacity.
				header := Read(h, start, 32)
				arena, size, capacity := header.Word(0), header.Word(16), header.Word(24)
				if arena != 0 && arena%arenaBytes < 256 && size > 0 && size <= capacity && capacity <= arenaBytes {
					ranges = append(ranges, Range{start, start + size})
				}
			}
		}
	}
	return ranges
}

// Skip keeps Scan out of a range that is known to hold tensor data. It may be called during a Scan.
func (h *Heap) Skip(data Range) {
	i, _ := slices.BinarySearchFunc(h.data, data, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	h.data = slices.Insert(h.data, i, data)
}

// skipData returns the first address from start on that is not known data, and the next that is.
func (h *Heap) skipData(start, end uint64) (from, to uint64) {
	for _, data := range h.data {
		if data.Holds(start) {
			start = data.End
		} else if data.Start > start {
			return start, min(end, data.Start)
		}
	}
	return start, end
}

// ObjectBytes is how much of each object Scan lets its visitor see.
const ObjectBytes = 512

// Scan shows visit the resident heap, a window at a time. Objects begin in a window at each
// multiple of 16 below count, and the window goes on for up to ObjectBytes more.
func (h *Heap) Scan(visit func(address uint64, window Bytes, count int)) {
	const step = 256 << 10
	buffer := make(Bytes, step+ObjectBytes)
	h.Swapped = 0
	for _, whole := range h.ranges() {
		resident, swapped := h.Pages.Resident(whole)
		h.Swapped += swapped
		for _, part := range resident {
			for start := part.Start; start < part.End; {
				var end uint64
				start, end = h.skipData(start, part.End)
				if start = (start + 15) &^ 15; start >= end {
					start = max(start, end)
					continue
				}
				count := min(end-start, step)
				n, _ := h.ReadAt(buffer[:min(count+ObjectBytes, part.End-start)], int64(start))
				visit(start, buffer[:n], min(int(count), n))
				start += count
			}
		}
	}
}

// Allocated reports whether address could begin a live allocation of at least size bytes and at
// most slack more. Only glibc's headers can deny it, and they call a chunk live while it waits in a
// cache of free chunks. Its first word is then overwritten.
func (h *Heap) Allocated(address, size, slack uint64) bool {
	if !h.glibc {
		return true
	}
	const previousInUse, mapped, flags = 1, 2, 7
	header := Word(h, address-8)
	chunk := header &^ flags
	if chunk < size+8 || chunk-size-8 > slack {
		return false
	}
	return header&mapped != 0 || Word(h, address-8+chunk)&previousInUse != 0
}

// ResidentBytes returns how much of a range is in RAM.
func (h *Heap) ResidentBytes(within Range) uint64 {
	var total uint64
	ranges, _ := h.Pages.Resident(within)
	for _, r := range ranges {
		total += r.End - r.Start
	}
	return total
}
