package code

import (
	"bytes"
	"debug/elf"
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// ResultKnown finds, in an x86-64 wrapper that returns the int that its first call gave, the branch that
// follows that call. The result is still in its register there, and the kernel emulates a branch
// where it would single-step a return.
func (o *Object) ResultKnown(f Function) (offset uint64, found bool) {
	const maxWrapperBytes = 512
	entry, err := o.Entry(f)
	if err != nil || o.elf.Machine != elf.EM_X86_64 || f.Size > maxWrapperBytes {
		return 0, false
	}
	place, found := resultKnown(o.read(f.Address, int(f.Size)))
	return entry + uint64(place), found
}

// keptByCalls gives the wider name of each register that can hold a result through another call.
var keptByCalls = map[x86asm.Arg]x86asm.Arg{
	x86asm.EBX: x86asm.RBX, x86asm.EBP: x86asm.RBP,
	x86asm.R12L: x86asm.R12, x86asm.R13L: x86asm.R13, x86asm.R14L: x86asm.R14, x86asm.R15L: x86asm.R15,
}

// resultKnown accepts one shape only: a call, a copy of its result, a branch, and returns of that copy.
func resultKnown(function []byte) (place int, found bool) {
	var kept x86asm.Arg
	var targets, epilogues []int
	called, restored := false, false
	for at := 0; at < len(function); {
		if bytes.HasPrefix(function[at:], endbr64) {
			at += len(endbr64)
			continue
		}
		flow := decode(elf.EM_X86_64, function[at:])
		i, _ := x86asm.Decode(function[at:], 64)
		to, from := i.Args[0], i.Args[1]
		if flow.flow == jumps {
			targets = append(targets, at+flow.distance)
		}
		if restored {
			epilogues = append(epilogues, at)
		}
		switch {
		case flow.length == 0 || flow.flow == jumpsAnywhere:
			return 0, false
		case !called && flow.flow == goesOn:
			called = i.Op == x86asm.CALL
		case i.Op == x86asm.CMP || i.Op == x86asm.TEST || i.Op == x86asm.NOP:
		case kept == nil && i.Op == x86asm.MOV && from == x86asm.EAX && keptByCalls[to] != nil:
			kept = to
		case kept != nil && place == 0 && flow.flow == jumps:
			place = at
		case place == 0:
			return 0, false
		case i.Op == x86asm.MOV && to == x86asm.EAX && from == kept:
			restored = true
		case restored && flow.flow == returns:
			restored = false
		case restored && (i.Op == x86asm.POP && to != x86asm.RAX || i.Op == x86asm.ADD && to == x86asm.RSP):
		case restored || flow.flow == returns || !spares(i, kept):
			return 0, false
		}
		at += flow.length
	}
	strays := func(target int) bool {
		return target <= place || target >= len(function) || slices.Contains(epilogues, target)
	}
	return place, place > 0 && !slices.ContainsFunc(targets, strays)
}

// spares reports whether an instruction is one of those that prepare a message, and leaves a register alone.
func spares(i x86asm.Inst, kept x86asm.Arg) bool {
	if _, branches := i.Args[0].(x86asm.Rel); branches || i.Op == x86asm.CALL {
		return true
	}
	to, _ := i.Args[0].(x86asm.Reg)
	whole := to >= x86asm.EAX && to <= x86asm.R15
	return (i.Op == x86asm.MOV || i.Op == x86asm.LEA || i.Op == x86asm.XOR) && whole && i.Args[0] != kept && i.Args[0] != keptByCalls[kept]
}
