//go:build linux

package process

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Files opens a process's files as that process sees them. It goes on working after the process
// has exited, and needs no closing.
type Files struct {
	pid  int
	root *os.File
	// chroot is what /proc puts before the paths of a process that has changed its root.
	chroot string
}

// NewFiles returns the files of pid. If it has exited already, it is taken to have shared its root
// with inherited, which may be nil.
func NewFiles(pid int, inherited *Files) *Files {
	files, err := underPresentRoot(pid)
	if err != nil && inherited != nil {
		files.root = inherited.root
	} else if Denied(err) && sameMounts(pid) {
		files.root, _ = os.OpenFile("/", unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	return files
}

func underPresentRoot(pid int) (*Files, error) {
	link := Path(LiveThread(pid), "root")
	root, err := os.OpenFile(link, unix.O_PATH|unix.O_DIRECTORY, 0)
	chroot, _ := os.Readlink(link)
	return &Files{pid: pid, root: root, chroot: chroot}, err
}

// sameMounts tells, with no privilege, whether a process sees the files that llmtrace sees.
func sameMounts(pid int) bool {
	theirs, err := os.ReadFile(Path(pid, "mountinfo"))
	ours, _ := os.ReadFile("/proc/self/mountinfo")
	return err == nil && bytes.Equal(theirs, ours)
}

// Resolve returns the path that the process's mappings would show for a file that it was given as
// name, which may be relative or lead through links.
func (f *Files) Resolve(name string) string {
	if !path.IsAbs(name) {
		directory, _ := os.Readlink(Path(LiveThread(f.pid), "cwd"))
		name = path.Join(directory, name)
	}
	file, err := f.Open(name)
	if err != nil {
		return name
	}
	defer file.Close()
	if real, err := os.Readlink(PathOf(file)); err == nil {
		return real
	}
	return name
}

// Open opens a regular file for reading. No link leads it outside the process's root.
func (f *Files) Open(name string) (*os.File, error) { return f.open(name, unix.S_IFREG) }

// OpenDirectory is Open for a directory.
func (f *Files) OpenDirectory(name string) (*os.File, error) { return f.open(name, unix.S_IFDIR) }

// open looks under the root that the process has now, which it may have changed, and then under
// the one that it had.
func (f *Files) open(name string, kind uint32) (*os.File, error) {
	if present, err := underPresentRoot(f.pid); err == nil {
		defer present.root.Close()
		if file, err := present.openUnderRoot(name, kind); err == nil {
			return file, nil
		}
	}
	return f.openUnderRoot(name, kind)
}

func (f *Files) openUnderRoot(name string, kind uint32) (*os.File, error) {
	if f.root == nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: os.ErrPermission}
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	handle, err := unix.Openat2(int(f.root.Fd()), name, &how)
	if inside, under := strings.CutPrefix(name, f.chroot+"/"); err != nil && under {
		handle, err = unix.Openat2(int(f.root.Fd()), inside, &how)
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return reopen(handle, name, kind)
}

// OpenMapped opens the file behind a mapping, even if it has been deleted or replaced.
func (f *Files) OpenMapped(m Mapping) (*os.File, error) {
	link := Path(LiveThread(f.pid), fmt.Sprintf("map_files/%x-%x", m.Start, m.End))
	// The range may have been mapped anew since m was seen.
	if target, err := os.Readlink(link); err == nil && path.Base(strings.TrimSuffix(target, " (deleted)")) == path.Base(m.Path) {
		handle, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err == nil {
			return reopen(handle, m.Path, unix.S_IFREG)
		}
		// What has its name now is another file, and probes on that would never fire.
		if Denied(err) && strings.HasSuffix(target, " (deleted)") {
			return nil, fmt.Errorf("%s was deleted or replaced after it was mapped, and reaching it needs root or CAP_CHECKPOINT_RESTORE", m.Path)
		}
	}
	return f.Open(m.Path)
}

// kernelFileSystems have files that look regular, and yet wait for ever or lose what is read from
// them, as /proc/kmsg does.
var kernelFileSystems = []uint32{
	unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC,
	unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.EFIVARFS_MAGIC, unix.BPF_FS_MAGIC, unix.NSFS_MAGIC,
}

// reopen checks a file's kind before really opening it, since opening a pipe blocks and opening
// a device has effects.
func reopen(handle int, name string, kind uint32) (*os.File, error) {
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return nil, err
	}
	if stat.Mode&unix.S_IFMT != kind {
		return nil, fmt.Errorf("%s is not an ordinary file or folder", name)
	}
	var system unix.Statfs_t
	if unix.Fstatfs(handle, &system) == nil && slices.Contains(kernelFileSystems, uint32(system.Type)) {
		return nil, fmt.Errorf("%s is a file of the kernel's own", name)
	}
	descriptor, err := unix.Open(fmt.Sprint("/proc/self/fd/", handle), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// PathOf returns a path by which llmtrace can open file again, for as long as it stays open.
func PathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }
