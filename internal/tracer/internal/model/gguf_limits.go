package model

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The parser bounds these only by the size of the file, which costs nothing if the file is sparse.
const (
	maxGGUFTensors   = 1 << 16
	maxMetadataBytes = 256 << 20
	// ggml's own limit is 64, which some programs raise.
	maxTensorNameBytes = 256
)

// checkGGUFLimits steps over a file's metadata. It leaves every other fault for the parser to name.
func checkGGUFLimits(file io.ReaderAt) error {
	limited := &io.LimitedReader{R: io.NewSectionReader(file, 0, maxMetadataBytes), N: maxMetadataBytes}
	w := walker{Reader: bufio.NewReaderSize(limited, 64<<10)}
	const magic = 0x46554747
	if w.number(4) != magic {
		return errors.New("it does not begin with GGUF")
	}
	// llama.cpp reads no others, nor a file of the other byte order.
	if version := w.number(4); w.err == nil && version != 2 && version != 3 {
		return fmt.Errorf("its version is %d, not 2 or 3", version)
	}
	if tensors := w.number(8); tensors > maxGGUFTensors {
		return fmt.Errorf("it claims %d tensors, over the limit of %d", tensors, maxGGUFTensors)
	}
	for keys := w.number(8); keys > 0 && w.err == nil; keys-- {
		w.skipValues(ggufString, 1, 0)
		w.skipValues(w.number(4), 1, 0)
	}
	if w.err != nil && limited.N == 0 {
		return fmt.Errorf("its metadata is over %d MiB", maxMetadataBytes>>20)
	}
	return nil
}

const ggufString, ggufArray = 8, 9

var ggufWidths = map[uint64]uint64{0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

// walker gives zeros once it has failed.
type walker struct {
	*bufio.Reader
	err error
}

func (w *walker) number(width int) uint64 {
	var word [8]byte
	if w.err == nil {
		next, _ := w.Peek(width)
		copy(word[:], next)
		w.skip(uint64(width))
	}
	return binary.LittleEndian.Uint64(word[:])
}

func (w *walker) skip(bytes uint64) {
	if w.err == nil {
		_, w.err = w.Discard(int(min(bytes, maxMetadataBytes)))
	}
}

func (w *walker) skipValues(kind, count uint64, depth int) {
	// The parser's own limit is lower.
	const deepest = 64
	if kind != ggufString && kind != ggufArray || depth > deepest {
		if w.skip(min(count, maxMetadataBytes) * ggufWidths[kind]); ggufWidths[kind] == 0 {
			w.err = errors.ErrUnsupported
		}
		return
	}
	for ; count > 0 && w.err == nil; count-- {
		if kind == ggufString {
			w.skip(w.number(8))
		} else {
			w.skipValues(w.number(4), w.number(8), depth+1)
		}
	}
}
