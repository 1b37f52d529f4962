package bpf

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// Cookie tells the programs how to treat a function. src/records.h documents it.
type Cookie = kernelCookie

// Bits of Cookie.Behaviour.
const (
	Releases      = uint16(kernelBehaviourBEHAVIOUR_RELEASES)
	EntryOnly     = uint16(kernelBehaviourBEHAVIOUR_ENTRY_ONLY)
	Selects       = uint16(kernelBehaviourBEHAVIOUR_SELECTS)
	FirstIsResult = uint16(kernelBehaviourBEHAVIOUR_FIRST_IS_RESULT)
	FirstIsStruct = uint16(kernelBehaviourBEHAVIOUR_FIRST_IS_STRUCT)
	NamesNoSite   = uint16(kernelBehaviourBEHAVIOUR_NAMES_NO_SITE)
	Urgent        = uint16(kernelBehaviourBEHAVIOUR_URGENT)
)

// Point is a function to probe.
type Point struct {
	FileOffset uint64
	Cookie     Cookie
	// Exits are its return instructions. Without them its return address is replaced, which is cheaper.
	Exits []uint64
}

// HasReturnProbe reports whether the function's return address will be replaced.
func (p Point) HasReturnProbe() bool { return len(p.Exits) == 0 && p.Cookie.Behaviour&EntryOnly == 0 }

// places are where one program goes in one file, each with its cookie.
type places struct {
	program *ebpf.Program
	// returns makes them return probes.
	returns          bool
	offsets, cookies []uint64
}

func (p *places) add(offset, cookie uint64) {
	p.offsets, p.cookies = append(p.offsets, offset), append(p.cookies, cookie)
}

// Attach probes points of the file at path in one process. Other processes that map the file
// are untouched. The process need not have mapped it yet, and the probes survive its exec.
func (p *Probes) Attach(path string, pid int, points []Point) (io.Closer, error) {
	entries, exits := places{program: p.objects.OnEntry}, places{program: p.objects.OnReturn}
	returns := places{program: p.objects.OnReturn, returns: true}
	for _, point := range points {
		if len(point.Exits) > 0 {
			point.Cookie.Behaviour |= uint16(kernelBehaviourBEHAVIOUR_BY_EXITS)
		} else if point.HasReturnProbe() {
			returns.add(point.FileOffset, 0)
		}
		entries.add(point.FileOffset, *(*uint64)(unsafe.Pointer(&point.Cookie)))
		for _, exit := range point.Exits {
			if !slices.Contains(exits.offsets, exit) {
				exits.add(exit, returnAddressBytes[runtime.GOARCH])
			}
		}
	}
	// Returns go first, so that no call is opened that would never be closed.
	return p.attach(path, pid, returns, exits, entries)
}

// returnAddressBytes is what a return instruction takes from the stack.
var returnAddressBytes = map[string]uint64{"amd64": 8}

func (p *Probes) attach(path string, pid int, all ...places) (io.Closer, error) {
	file, err := link.OpenExecutable(path)
	if err != nil {
		return nil, err
	}
	var attached links
	for _, at := range all {
		multi, classic := file.UprobeMulti, file.Uprobe
		if at.returns {
			multi, classic = file.UretprobeMulti, file.Uretprobe
		}
		if p.multi && len(at.offsets) > 0 {
			err = attached.add(multi(nil, at.program, &link.UprobeMultiOptions{Addresses: at.offsets, Cookies: at.cookies, PID: uint32(pid)}))
		}
		for i := 0; !p.multi && i < len(at.offsets) && err == nil; i++ {
			err = attached.add(classic("", at.program, &link.UprobeOptions{Address: at.offsets[i], Cookie: at.cookies[i], PID: pid}))
		}
		if err != nil {
			return nil, errors.Join(err, attached.Close())
		}
	}
	return attached, nil
}

// DetachesAtOnce reports whether closing what Attach gave takes all its probes off in one step.
func (p *Probes) DetachesAtOnce() bool { return p.multi }

// ClassicLinks returns a new descriptor of each classic probe. A probe stays until all its descriptors are closed.
func (p *Probes) ClassicLinks() (copies []*os.File) {
	descriptors, _ := os.ReadDir("/proc/self/fdinfo")
	for _, descriptor := range descriptors {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + descriptor.Name())
		if !strings.Contains(string(info), "link_type:\tperf") {
			continue
		}
		number, _ := strconv.Atoi(descriptor.Name())
		if copied, err := duplicate(number, "probe"); err == nil {
			copies = append(copies, copied)
		}
	}
	return copies
}

// OutliveMainThread reports whether probes go on firing once their process's main thread has exited.
// None can be attached after that.
func (p *Probes) OutliveMainThread() bool { return p.multi }
