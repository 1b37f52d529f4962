// Package engine asks a serving engine what it believes. It makes read-only requests, and only on
// a listening socket that the process itself owns.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const (
	timeout        = 500 * time.Millisecond
	maxAnswerBytes = 1 << 20
)

// reachable turns a wildcard address into the loopback one.
func reachable(address netip.Addr, port uint16) netip.AddrPort {
	if address = address.Unmap(); address == netip.IPv4Unspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if address.IsUnspecified() {
		address = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(address, port)
}

// getFromAny returns the first successful answer to a GET at any of the addresses.
func getFromAny(pid int, addresses []netip.AddrPort, path string) ([]byte, error) {
	const maxListeners = 4
	problem := errors.New("it has no listening socket that can be shown to be its own")
	for _, address := range addresses[:min(len(addresses), maxListeners)] {
		var body []byte
		if body, problem = getFrom(pid, address, path); problem == nil {
			return body, nil
		}
	}
	return nil, problem
}

func getFrom(pid int, address netip.AddrPort, path string) ([]byte, error) {
	client := http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: 16 << 10,
			DialContext:            func(context.Context, string, string) (net.Conn, error) { return dial(pid, address) },
		},
	}
	response, err := client.Get("http://" + address.String() + path)
	if err != nil {
		return nil, unquoted(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s gave status %d", path, response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if err != nil {
		return nil, unquoted(err)
	}
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("the answer is over %d MiB", maxAnswerBytes>>20)
	}
	return body, nil
}

// unquoted keeps only the kind of a failure. net/http's own messages quote what the server sent,
// which may be anything and would end up in a recording.
func unquoted(err error) error {
	if failure, is := errors.AsType[net.Error](err); is && failure.Timeout() {
		return fmt.Errorf("it did not answer within %v", timeout)
	}
	if errno, is := errors.AsType[syscall.Errno](err); is {
		return fmt.Errorf("the connection failed: %w", errno)
	}
	return errors.New("the answer is cut short, or is not HTTP")
}
