package code

import (
	"encoding/hex"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestAProbeAfterASystemCallIsReachedOnlyThroughIt(t *testing.T) {
	const mmap = 9
	for name, c := range map[string]struct {
		code string
		want []int
		safe bool
	}{
		"a comparison, then a branch":  {"b809000000 0f05 483d00f0ffff 7701 c3 c3", []int{13}, true},
		"an argument after the number": {"b809000000 4889ef 0f05 4889c3 c3", []int{10}, true},
		"two calls":                    {"b809000000 0f05 7507 b809000000 0f05 90 c3", nil, false},
		"two calls that stay apart":    {"b809000000 0f05 7508 b809000000 0f05 90 c3", []int{7, 16}, true},
		"another call":                 {"b80b000000 0f05 c3", nil, true},
		"a number that is replaced":    {"b809000000 89f8 0f05 c3", nil, true},
		"a number that is a result":    {"b809000000 c3 0f05 c3", nil, true},
		"bytes inside a constant":      {"48bab8090000000f0500 c3", nil, true},
		"a jump past the call":         {"7407 b809000000 0f05 483d00f0ffff 7701 c3 c3", nil, false},
		"a jump through a pointer":     {"b809000000 0f05 ffe0", nil, false},
		"an unknown instruction":       {"b809000000 0f05 06 c3", nil, false},
		"a call that ends it":          {"b809000000 0f05", nil, false},
	} {
		function, err := hex.DecodeString(strings.ReplaceAll(c.code, " ", ""))
		if got, safe := placesAfterSystemCall(function, mmap); !slices.Equal(got, c.want) || safe != c.safe || err != nil {
			t.Errorf("%s: got %v, %v; want %v, %v (%v)", name, got, safe, c.want, c.safe, err)
		}
	}
}

func TestPlacesInTheCLibraryAndTheLoaderAreThoseThatObjdumpShows(t *testing.T) {
	for _, path := range []string{"/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2"} {
		listing, err := exec.Command("objdump", "-d", "--no-show-raw-insn", path).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, number := range []uint32{9, 11} {
			var want, got []string
			call := regexp.MustCompile(fmt.Sprintf(`mov +\$%#x,%%eax\n.*\tsyscall\n.*\tcmp .*\n *([0-9a-f]+):`, number))
			for _, line := range call.FindAllSubmatch(listing, -1) {
				want = append(want, string(line[1]))
			}
			for _, place := range open(t, path).AfterSystemCall(number) {
				got = append(got, fmt.Sprintf("%x", place))
			}
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s: system call %d is probed at %s, want %s", path, number, got, want)
			}
		}
	}
}
