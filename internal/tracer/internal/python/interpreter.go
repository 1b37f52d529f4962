// Package python reads CPython 3.10 to 3.14 from outside: its objects, and the stacks that the
// probes take. It needs only the symbols that a stripped build still exports.
package python

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/llmtrace/llmtrace/internal/bpf"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/code"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/remote"
)

// ErrAbsent means that a process holds no CPython, as opposed to one that cannot be read.
var ErrAbsent = errors.New("the process holds no Python interpreter")

// Interpreter is the CPython of one process. It is never modified.
type Interpreter struct {
	layout
	Minor int
	// Module is the base name of the file that holds it.
	Module            string
	runtime, codeType uint64
}

// Symbols gives the address of an exported name in the process.
type Symbols func(name string) (uint64, bool)

// Find looks for the interpreter among the files whose names suggest one, and the first file,
// which is the executable.
func Find(space code.Space, memory io.ReaderAt) (*Interpreter, error) {
	for i, module := range space {
		if i > 0 && !mayHold(module.Name) {
			continue
		}
		// An executable can hold a copy of a library's variables, but not of its functions.
		if _, found := module.Symbol(evaluator); found {
			return New(module.Name, withCopies(space[0], module), memory)
		}
	}
	return nil, ErrAbsent
}

// mayHold reports whether a file's name suggests an interpreter.
func mayHold(name string) bool {
	return strings.HasPrefix(name, "python") || strings.HasPrefix(name, "libpython")
}

// withCopies prefers the executable's copy of a variable, as the loader does.
func withCopies(executable, library *code.Module) Symbols {
	return func(name string) (uint64, bool) {
		if address, found := executable.Symbol(name); found {
			return address, true
		}
		return library.Symbol(name)
	}
}

// New chooses a layout by version, and accepts it only if the interpreter's own types have the
// sizes that it predicts.
func New(module string, symbols Symbols, memory io.ReaderAt) (*Interpreter, error) {
	var minor int
	if address, found := symbols("Py_Version"); found {
		minor = int(uint8(remote.Word(memory, address) >> 16))
	} else if _, found := symbols("Py_NewRef"); found {
		minor = 10
	} else {
		return nil, errors.New("this Python is older than 3.10")
	}
	known, found := layouts[minor]
	if !found {
		return nil, fmt.Errorf("the layout of Python 3.%d is not known", minor)
	}
	i := &Interpreter{layout: known, Minor: minor, Module: module}
	i.runtime, _ = symbols("_PyRuntime")
	i.codeType, _ = symbols("PyCode_Type")
	sizes := map[string]int{"PyType_Type": i.heapTypeBytes, "PyDict_Type": i.dictBytes, "PyTuple_Type": i.tupleItems}
	if i.codeInstructions != 0 {
		sizes["PyCode_Type"] = i.codeInstructions
	}
	fits := i.runtime != 0 && i.codeType != 0 && i.adoptPublishedOffsets(memory)
	for name, size := range sizes {
		address, _ := symbols(name)
		fits = fits && remote.Word(memory, address+uint64(i.typeBasicSize)) == uint64(size)
	}
	if !fits {
		return nil, fmt.Errorf("this Python 3.%d does not have that version's usual layout, as a free-threaded or debug build would not", minor)
	}
	return i, nil
}

func (i *Interpreter) adoptPublishedOffsets(memory io.ReaderAt) bool {
	if i.publishedThreads == 0 {
		return true
	}
	published := remote.Read(memory, i.runtime, 1024)
	// The main interpreter follows the first.
	i.runtimeInterpreter = int(published.Word(i.publishedFirstInterpreter)) + 8
	i.runtimeFinalizing = int(published.Word(i.publishedFinalizing))
	i.interpreterThreads = int(published.Word(i.publishedThreads))
	i.threadID = int(published.Word(i.publishedThreadID))
	i.threadFrame = int(published.Word(i.publishedThreadFrame))
	return strings.HasPrefix(string(published), "xdebugpy")
}

// Finalizing reports whether the interpreter has begun to shut down, and so to empty its modules.
func (i *Interpreter) Finalizing(memory io.ReaderAt) bool {
	return remote.Word(memory, i.runtime+uint64(i.runtimeFinalizing)) != 0
}

// ForProbes returns what the probes need to walk the interpreter's stacks.
func (i *Interpreter) ForProbes() bpf.Python {
	return bpf.Python{
		MainInterpreter: i.runtime + uint64(i.runtimeInterpreter), CodeType: i.codeType,
		InterpreterThreads: uint32(i.interpreterThreads),
		ThreadNext:         uint16(i.threadNext), ThreadId: uint16(i.threadID), ThreadFrame: uint16(i.threadFrame),
		HasCframe: uint16(i.hasCFrame), CframeCurrent: uint16(i.cFrameCurrent),
		FrameCode: uint16(i.frameCode), FrameInstruction: uint16(i.frameInstruction), FramePrevious: uint16(i.framePrevious),
		FrameIsEntry: uint16(i.frameIsEntry), FrameOwner: uint16(i.frameOwner), FirstShimOwner: uint16(i.firstShimOwner),
		CodeFile: uint16(i.codeFile), CodeName: uint16(i.codeName), CodeFirstLine: uint16(i.codeFirstLine),
		CodeLines: uint16(i.codeLines), CodeInstructions: uint16(i.codeInstructions), BytesData: uint16(i.bytesData),
	}
}
