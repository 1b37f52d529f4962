package testbed

import (
	"path/filepath"
	"testing"
)

// Kernel returns the path of Debian's image of Linux "6.1" or "6.12", for qemu to boot.
func Kernel(t testing.TB, version string) string {
	t.Helper()
	return filepath.Join(installed(t, "kernel-"+version, "scripts/install-kernel"), "vmlinuz")
}
