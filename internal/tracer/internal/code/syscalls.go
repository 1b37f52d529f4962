package code

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// AfterSystemCall lists the places in an x86-64 file that follow one system call. There its arguments
// and its result are all in their registers, so one probe sees the whole call. The list is empty unless
// every such call in the file has a safe place.
func (o *Object) AfterSystemCall(number uint32) (places []uint64) {
	const mostBytes, mostFunctionBytes, mostPlaces = 16 << 20, 64 << 10, 8
	for _, segment := range o.elf.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_X == 0 {
			continue
		}
		if o.elf.Machine != elf.EM_X86_64 || segment.Filesz > mostBytes {
			return nil
		}
		text := o.read(segment.Vaddr, int(segment.Filesz))
		for _, at := range likelySystemCalls(text, number) {
			function := o.frameEntry(segment.Vaddr + uint64(at))
			if function == nil || function.End()-function.Begin() > mostFunctionBytes {
				return nil
			}
			found, safe := placesAfterSystemCall(o.read(function.Begin(), int(function.End()-function.Begin())), number)
			for _, place := range found {
				if offset := function.Begin() + uint64(place) - segment.Vaddr + segment.Off; !slices.Contains(places, offset) {
					places = append(places, offset)
				}
			}
			if !safe || len(places) > mostPlaces {
				return nil
			}
		}
	}
	return places
}

// likelySystemCalls finds the bytes of `mov $number, %eax` with those of `syscall` soon after.
func likelySystemCalls(text []byte, number uint32) (offsets []int) {
	const reach, most = 48, 64
	load, call := binary.LittleEndian.AppendUint32([]byte{0xb8}, number), []byte{0x0f, 0x05}
	for at := 0; len(offsets) < most; at += len(load) {
		next := bytes.Index(text[at:], load)
		if next < 0 {
			break
		}
		if at += next; bytes.Contains(text[at:min(at+reach, len(text))], call) {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

// placesAfterSystemCall decodes a whole function. Each place is the first instruction after the call that
// does more than set flags, which is mostly a branch that the kernel emulates. A place is not safe if
// the function can reach it without making the call.
func placesAfterSystemCall(function []byte, number uint32) (places []int, safe bool) {
	var targets, calls []int
	loaded, called := false, false
	for at := 0; at < len(function); {
		i := decode(elf.EM_X86_64, function[at:])
		if i.length == 0 || i.flow == jumpsAnywhere {
			return nil, false
		}
		if i.flow == jumps {
			targets = append(targets, at+i.distance)
		}
		decoded, _ := x86asm.Decode(function[at:], 64)
		if called && decoded.Op != x86asm.CMP && decoded.Op != x86asm.TEST {
			places, called = append(places, at), false
		}
		switch to := decoded.Args[0]; {
		case decoded.Op == x86asm.SYSCALL && loaded:
			calls, loaded, called = append(calls, at), false, true
		case to == x86asm.EAX || to == x86asm.RAX:
			loaded = decoded.Op == x86asm.MOV && decoded.Args[1] == x86asm.Imm(number)
		case decoded.Op == x86asm.SYSCALL || decoded.Op == x86asm.CALL || decoded.Op == x86asm.JMP || i.flow == returns:
			loaded = false
		}
		at += i.length
	}
	for i, place := range places {
		if slices.ContainsFunc(targets, func(target int) bool { return calls[i] < target && target <= place }) {
			return nil, false
		}
	}
	return places, !called
}
