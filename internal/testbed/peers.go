package testbed

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// Prometheus returns the path of Debian's "prometheus" or "promtool".
func Prometheus(t testing.TB, program string) string {
	t.Helper()
	return filepath.Join(installed(t, "prometheus", "scripts/install-prometheus"), program)
}

// StartOTLPReceiver runs e2e/peers/receiver, whose log has what it receives, and returns its URL.
func StartOTLPReceiver(t testing.TB) (*Process, string) {
	t.Helper()
	const peers = "e2e/peers"
	folder := cached(t, peers, "", func(dir string) {
		runTool(t, "go", "build", "-C", inRepository(t, peers), "-buildvcs=false", "-o", dir, "./receiver")
	})
	p := &Process{Argv: []string{filepath.Join(folder, "receiver"), "127.0.0.1:0"}}
	p.Start(t)
	return p, "http://" + p.Listening(t)
}

// Listening waits until the process listens on loopback, and returns the address.
func (p *Process) Listening(t testing.TB) string {
	t.Helper()
	own := regexp.MustCompile(`(127\.0\.0\.1:\d+) .*pid=` + strconv.Itoa(p.Pid) + `,`)
	var match [][]byte
	p.WaitUntil(t, "it listens", func() bool {
		sockets, err := exec.Command("ss", "--listening", "--tcp", "--numeric", "--processes").Output()
		check(t, err)
		match = own.FindSubmatch(sockets)
		return match != nil
	})
	return string(match[1])
}
