package remote

import (
	"errors"
	"io/fs"
	"os"

	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Holds reports whether address is in the range.
func (r Range) Holds(address uint64) bool { return r.Start <= address && address < r.End }

// Pages says which parts of an address space are in RAM. Reading any other part would make the
// kernel bring it in.
type Pages interface {
	// Resident returns the parts of a range that are in RAM, and how many bytes are in swap.
	Resident(within Range) (ranges []Range, swapped uint64)
}

// Pagemap implements Pages on a process's open /proc/PID/pagemap.
type Pagemap struct{ *os.File }

// OpenPagemap gives errors.ErrUnsupported on a kernel that has no such file for any process.
func OpenPagemap(pid int) (Pagemap, error) {
	file, err := os.Open(process.Path(pid, "pagemap"))
	if errors.Is(err, fs.ErrNotExist) {
		if _, own := os.Stat("/proc/self/pagemap"); errors.Is(own, fs.ErrNotExist) {
			err = errors.ErrUnsupported
		}
	}
	return Pagemap{file}, err
}

// Resident implements Pages.
func (p Pagemap) Resident(within Range) (ranges []Range, swapped uint64) {
	const present, inSwap, pagesAtOnce = 1 << 63, 1 << 62, 16384
	size := uint64(os.Getpagesize())
	page, end := within.Start/size, (within.End+size-1)/size
	entries := make(Bytes, 8*min(end-page, pagesAtOnce))
	for page < end {
		n, _ := p.ReadAt(entries[:8*min(end-page, pagesAtOnce)], int64(page*8))
		if n < 8 {
			break
		}
		for offset := 0; offset < n; offset, page = offset+8, page+1 {
			switch entry, last := entries.Word(offset), len(ranges)-1; {
			case entry&present != 0 && last >= 0 && ranges[last].End == page*size:
				ranges[last].End = min((page+1)*size, within.End)
			case entry&present != 0:
				ranges = append(ranges, Range{max(page*size, within.Start), min((page+1)*size, within.End)})
			case entry&inSwap != 0:
				swapped += size
			}
		}
	}
	return ranges, swapped
}
