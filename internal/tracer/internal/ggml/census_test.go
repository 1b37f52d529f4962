package ggml

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// The parts of a made-up process.
const (
	textAt, staticsAt, heapAt, endAt = 0x1000, 0x2000, 0x3000, 0x6000

	bufferAt, cudaContextAt, contextAt, poolAt, arenaAt = heapAt + 0x100, heapAt + 0x200, heapAt + 0x300, heapAt + 0x400, heapAt + 0x1000
	deviceAddress                                       = 0x7f00_0000_0000
)

type image []byte

func (m image) put(address int, words ...uint64) {
	for i, word := range words {
		binary.LittleEndian.PutUint64(m[address+8*i:], word)
	}
}

type allResident struct{}

func (allResident) Resident(within remote.Range) ([]remote.Range, uint64) {
	return []remote.Range{within}, 0
}

func (m image) census() *event.Census {
	return Census(remote.NewHeap(bytes.NewReader(m), process.Mappings{
		{Start: textAt, End: staticsAt, Path: "/libggml.so", Readable: true, Executable: true},
		{Start: staticsAt, End: heapAt, Path: "/libggml.so", Readable: true},
		{Start: heapAt, End: endAt, Readable: true, Writable: true},
	}, allResident{}))
}

// server lays out a cache buffer with one tensor, and a scratch pool.
func server(functions, dataOffset int) image {
	m := make(image, endAt)
	const bufferType, typeContext, name, vtable, typeInfo, className = staticsAt, staticsAt + 0x100, staticsAt + 0x200, staticsAt + 0x310, staticsAt + 0x400, staticsAt + 0x500
	m[textAt] = 0xc3
	copy(m[name:], "CUDA1")
	copy(m[className:], "18ggml_cuda_pool_vmm")
	m.put(bufferType, textAt, textAt, textAt, 0, textAt, 0, 0, typeContext)
	m.put(typeContext, 1, name)
	m.put(vtable-8, typeInfo)
	m.put(typeInfo+8, className)

	for i := range functions - 1 {
		m.put(bufferAt+8*i, textAt)
	}
	m.put(bufferAt+8*functions, bufferType, cudaContextAt, 1<<20, 0)
	m.put(cudaContextAt, 1, deviceAddress, name)
	m.put(poolAt, vtable, 1, deviceAddress+1<<30, 0, 2<<20)

	const tensorAt, f16 = arenaAt + objectHeaderBytes, 1
	m.put(contextAt, 4096, arenaAt, 1<<32|1<<8|1, arenaAt, arenaAt)
	m.put(arenaAt, objectHeaderBytes, uint64(dataOffset+88))
	m.put(tensorAt, f16, bufferAt, 64, 512, 1, 1, 2, 128, 65536, 65536)
	m.put(tensorAt+dataOffset, deviceAddress)
	copy(m[tensorAt+dataOffset+dataToName:], "cache_k_l0")
	return m
}

func TestLayoutsAreDerivedFromTheData(t *testing.T) {
	want := &event.Census{Reader: event.GGML, Regions: []event.Region{
		{
			Kind: event.Buffer, Memory: event.DeviceMemory, Device: 1, Address: deviceAddress, Bytes: 1 << 20, Type: "CUDA1",
			Tensors: []event.Tensor{{Name: "cache_k_l0", Type: "f16", Shape: []int64{64, 512}, Bytes: 65536}},
		},
		{Kind: event.ScratchPool, Memory: event.DeviceMemory, Device: 1, Address: deviceAddress + 1<<30, Bytes: 2 << 20, Type: "CUDA1", Virtual: true},
	}}
	for _, functions := range []int{8, 9, 11, 14} {
		for _, dataOffset := range []int{232, 248, 296} {
			if diff := cmp.Diff(want, server(functions, dataOffset).census()); diff != "" {
				t.Errorf("with %d functions and data at %d: %s", functions, dataOffset, diff)
			}
		}
	}
}

func TestABufferThatDoesNotValidateIsNotCountedAndIsOwnedUpTo(t *testing.T) {
	for name, spoil := range map[string]func(image){
		"freed into a cache":   func(m image) { m.put(bufferAt, 0x5555_1234, 0x9e37_79b9_7f4a_7c15) },
		"freed by an old libc": func(m image) { m.put(bufferAt, 0) },
		"context freed":        func(m image) { m.put(cudaContextAt, 0x5555_1234) },
		"fields reordered":     func(m image) { m.put(bufferAt+8*10, 1<<20, cudaContextAt) },
		"unknown usage":        func(m image) { m.put(bufferAt+8*12, 9) },
		"no memory behind it":  func(m image) { m.put(cudaContextAt+8, 128) },
	} {
		m := server(9, 248)
		spoil(m)
		if census := m.census(); len(census.Regions) != 1 || census.Regions[0].Kind != event.ScratchPool || !strings.Contains(census.Problem, "no layout") {
			t.Errorf("%s: %+v", name, census)
		}
	}
}

func TestAnUnreadableBackendIsNamedWithItsBytes(t *testing.T) {
	m := server(9, 248)
	copy(m[staticsAt+0x200:], "Vulkan0")
	if got := m.census().Problem; !strings.Contains(got, fmt.Sprint(1<<20, " bytes")) || !strings.Contains(got, "Vulkan0") {
		t.Errorf("the problem is %q", got)
	}
}

func TestTensorsPastTheLimitAreOwnedUpTo(t *testing.T) {
	const secondContextAt, lastAt, size = heapAt + 0x500, heapAt + 0x2000, 2 * maxMetadataBytes
	m := server(9, 248)
	m.put(secondContextAt, size, lastAt, 1<<32|1<<8|1, lastAt, lastAt)
	m.put(lastAt, objectHeaderBytes, size-objectHeaderBytes)
	if census := m.census(); len(census.Regions) != 2 || !strings.Contains(census.Problem, "the rest were not read") {
		t.Errorf("got %+v", census)
	}
}

func TestTheConstantThatAFunctionReturns(t *testing.T) {
	for name, c := range map[string]struct {
		decode func([]byte, uint64) uint64
		text   string
		want   uint64
	}{
		"lea":           {constantOnX86, "\x48\x8d\x05\x10\x00\x00\x00\xc3", 0x401017},
		"endbr64, back": {constantOnX86, "\xf3\x0f\x1e\xfa\x48\x8d\x05\xf0\xff\xff\xff\xc3", 0x400ffb},
		"not PIE":       {constantOnX86, "\x55\xb8\x00\x20\x40\x00\x5d\xc3", 0x402000},
		"a field":       {constantOnX86, "\x48\x8b\x47\x38\xc3", 0},
		"adrp and add":  {constantOnARM, "\x00\x00\x00\xd0\x00\x40\x00\x91\xc0\x03\x5f\xd6", 0x403010},
		"adr, back":     {constantOnARM, "\x1f\x20\x03\xd5\xe0\xff\xff\x10", 0x401000},
	} {
		if got := c.decode([]byte(c.text), 0x401000); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}

// FuzzCensus overwrites words of a valid process, each given by two bytes of place and eight of value.
func FuzzCensus(f *testing.F) {
	for _, address := range []int{bufferAt + 88, contextAt + 32, arenaAt + 8, arenaAt + 48, poolAt + 32} {
		f.Add(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint16(nil, uint16(address/8)), 1<<63))
	}
	f.Fuzz(func(t *testing.T, edits []byte) {
		m := server(9, 248)
		for ; len(edits) >= 10; edits = edits[10:] {
			m.put(int(binary.LittleEndian.Uint16(edits))*8%endAt, binary.LittleEndian.Uint64(edits[2:]))
		}
		for _, region := range m.census().Regions {
			if region.Bytes == 0 || region.Bytes >= maxBufferBytes || region.Memory == 0 {
				t.Errorf("an impossible region: %+v", region)
			}
			for _, tensor := range region.Tensors {
				if tensor.Bytes > region.Bytes {
					t.Errorf("a tensor is larger than its buffer: %+v", region)
				}
			}
		}
	})
}
