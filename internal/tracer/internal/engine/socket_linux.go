package engine

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/llmtrace/llmtrace/internal/event"
	"github.com/llmtrace/llmtrace/internal/tracer/internal/process"
)

// listeners returns the addresses at which a process accepts TCP connections.
func listeners(pid int) []netip.AddrPort {
	const listening = 0x0a
	// Its own view of /proc/net shows its network namespace.
	view, err := procfs.NewFS(process.Path(process.LiveThread(pid), ""))
	if err != nil {
		return nil
	}
	v4, _ := view.NetTCP()  //nolint:staticcheck // Netlink would need to enter the namespace, which takes root.
	v6, _ := view.NetTCP6() //nolint:staticcheck // As above.
	owns := ownership(pid)
	var addresses []netip.AddrPort
	for _, socket := range append(v4, v6...) {
		if socket.St != listening || !owns(socket.Inode, socket.UID, socket.LocalPort) {
			continue
		}
		address, _ := netip.AddrFromSlice(socket.LocalAddr)
		addresses = append(addresses, reachable(address, uint16(socket.LocalPort)))
	}
	return addresses
}

// dial connects from inside the process's network namespace.
func dial(pid int, address netip.AddrPort) (connection net.Conn, err error) {
	pid = process.LiveThread(pid)
	if sharesNetwork(pid) {
		return dialLocal(address)
	}
	namespace, err := os.Open(process.Path(pid, "ns/net"))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread stays locked, so that it ends with this goroutine.
		runtime.LockOSThread()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			connection, err = dialLocal(address)
		}
	}()
	<-done
	return connection, err
}

// dialLocal binds to the address first, which fails for another machine's. With IP_FREEBIND a
// process can listen on any address at all.
func dialLocal(address netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{IP: address.Addr().AsSlice()}}
	return dialer.Dial("tcp", address.String())
}

// ownership returns a test for the sockets of a process. Where its descriptors may not be read, a
// socket is still its own if nobody else could have made it: the socket's user runs nothing but
// this process and children that name their own ports, as with Ollama's service account.
func ownership(pid int) func(inode, uid, port uint64) bool {
	if open := process.OpenFiles(pid); len(open) > 0 {
		return func(inode, _, _ uint64) bool { return slices.Contains(open, fmt.Sprintf("socket:[%d]", inode)) }
	}
	userOf := func(pid int) uint64 {
		var stat unix.Stat_t
		_ = unix.Stat(process.Path(pid, ""), &stat) // One that has gone counts as root's.
		return uint64(stat.Uid)
	}
	user, childPorts := userOf(pid), []string{}
	// Root also runs processes that llmtrace cannot see, outside its PID namespace.
	alone := user != 0
	for _, other := range process.List("/proc") {
		if !alone || other == pid || userOf(other) != user {
			continue
		}
		// One that has exited has no arguments, and no sockets.
		if arguments := process.Arguments(other); len(arguments) > 0 {
			port := event.FlagValue(arguments, "", "--port")
			alone, childPorts = port != "" && port != "0" && process.Describe(other).Parent == pid, append(childPorts, port)
		}
	}
	return func(_, uid, port uint64) bool {
		return alone && uid == user && !slices.Contains(childPorts, strconv.FormatUint(port, 10))
	}
}

// sharesNetwork needs no permission, since each network namespace has files of its own in /proc.
func sharesNetwork(pid int) bool {
	theirs, theirErr := os.Stat(process.Path(pid, "net/tcp"))
	ours, ourErr := os.Stat("/proc/thread-self/net/tcp")
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}
