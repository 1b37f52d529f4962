// Package remote reads the memory of a running process, without stopping or changing it.
package remote

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// Process is the address space of the process with this PID.
type Process int

// ReadAt implements io.ReaderAt. The offset is an address.
func (p Process) ReadAt(into []byte, address int64) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	n, err := unix.ProcessVMReadv(int(p), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	if err != nil {
		return 0, err
	}
	if n < len(into) {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

// Bytes is a copy of some memory. Reading past its end gives zeros, which no validation accepts,
// so a failed read needs no check of its own.
type Bytes []byte

// Read copies up to length bytes, stopping at the first that cannot be read.
func Read(memory io.ReaderAt, address uint64, length int) Bytes {
	if int64(address) <= 0 {
		return nil
	}
	data := make([]byte, length)
	n, _ := memory.ReadAt(data, int64(address))
	return data[:n]
}

// Word reads eight bytes, or gives 0.
func Word(memory io.ReaderAt, address uint64) uint64 { return Read(memory, address, 8).Word(0) }

// CString reads a NUL-terminated string shorter than limit, or gives "".
func CString(memory io.ReaderAt, address uint64, limit int) string {
	return Read(memory, address, limit).CString(0)
}

// Word returns the eight bytes at offset.
func (b Bytes) Word(offset int) uint64 {
	if offset < 0 || offset+8 > len(b) {
		return 0
	}
	return binary.LittleEndian.Uint64(b[offset:])
}

// Uint32 returns the four bytes at offset.
func (b Bytes) Uint32(offset int) uint32 {
	if offset < 0 || offset+4 > len(b) {
		return 0
	}
	return binary.LittleEndian.Uint32(b[offset:])
}

// CString returns the NUL-terminated string at offset, or "" if it has no end.
func (b Bytes) CString(offset int) string {
	text, _, terminated := bytes.Cut(b[min(offset, len(b)):], []byte{0})
	if !terminated {
		return ""
	}
	return string(text)
}

// Strings reads a null-terminated array of C strings, such as environ, within fixed limits.
func Strings(memory io.ReaderAt, address uint64) []string {
	const maxStrings, maxLength = 2048, 2048
	pointers := Read(memory, address, maxStrings*8)
	var all []string
	for offset := 0; pointers.Word(offset) != 0; offset += 8 {
		all = append(all, CString(memory, pointers.Word(offset), maxLength))
	}
	return all
}

// ClassName returns the mangled name of the C++ class that has this vtable, or "".
func ClassName(memory io.ReaderAt, vtable uint64) string {
	typeInfo := Word(memory, vtable-8)
	return strings.TrimPrefix(CString(memory, Word(memory, typeInfo+8), 256), "*")
}
