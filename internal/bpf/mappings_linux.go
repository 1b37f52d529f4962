package bpf

import (
	"errors"
	"io"

	"github.com/cilium/ebpf/link"
)

// FollowSystemCalls has the mappings of every watched process reported, and lets Holds work. Until it is
// closed, every system call on the machine pays for it.
func (p *Probes) FollowSystemCalls() (io.Closer, error) {
	return link.AttachTracing(link.TracingOptions{Program: p.objects.OnSyscallExit})
}

// MappingPoint is an instruction that follows an mmap or munmap system call.
type MappingPoint struct {
	FileOffset uint64
	SystemCall uint32
}

// MappingFile is a file through which a process makes those calls.
type MappingFile struct {
	Path   string
	Points []MappingPoint
}

// AttachMappings has one process's mappings reported by probes of its own, so that it needs no
// FollowSystemCalls. Its next exec ends that.
func (p *Probes) AttachMappings(pid int, files []MappingFile) (io.Closer, error) {
	var attached links
	for _, file := range files {
		calls := places{program: p.objects.OnMappingCall}
		for _, point := range file.Points {
			calls.add(point.FileOffset, uint64(point.SystemCall))
		}
		if err := attached.add(p.attach(file.Path, pid, calls)); err != nil {
			return nil, errors.Join(err, attached.Close())
		}
	}
	if err := p.objects.WithMappingProbes.Put(uint32(pid), true); err != nil {
		return nil, errors.Join(err, attached.Close())
	}
	return attached, nil
}

// ForgetMappingProbes hands a process back to FollowSystemCalls. Call it before closing what AttachMappings gave.
func (p *Probes) ForgetMappingProbes(pid int) {
	_ = p.objects.WithMappingProbes.Delete(uint32(pid)) // An exec or an exit may have done it.
}
