package remote

import (
	"io"
	"strings"

	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// Guarded reads only readable mappings, and no device's. A pointer from a stale object can lead
// anywhere, and reading a device's memory is not without effect.
type Guarded struct {
	Memory   io.ReaderAt
	Mappings process.Mappings
}

// ReadAt implements io.ReaderAt.
func (g Guarded) ReadAt(into []byte, address int64) (int, error) {
	start, end := uint64(address), uint64(address)+uint64(len(into))
	allowed := start
	for allowed < end {
		mapping, found := g.Mappings.Find(allowed)
		if !found || !mapping.Readable || mapping.Shared || strings.HasPrefix(mapping.Path, "/dev/") {
			break
		}
		allowed = mapping.End
	}
	n, err := g.Memory.ReadAt(into[:min(allowed, max(end, start))-start], address)
	if err == nil && n < len(into) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
