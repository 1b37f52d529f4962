package code

import (
	"encoding/hex"
	"path/filepath"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/testbed"
)

func TestAResultIsTakenEarlyOnlyWhereItCannotChange(t *testing.T) {
	// push, call, mov %eax,%ebx, cmp; the branch is at 11.
	const start, call, end = "53 e800000000 89c3 83f801 ", " e800000000 ", " 89d8 5b c3"
	for name, c := range map[string]struct {
		code  string
		found bool
	}{
		"a message in between":       {start + "7609 89c1 31c0" + call + end, true},
		"a message after the return": {start + "7704" + end + " 89c1" + call + "ebf3", true},
		"a second try":               {start + "7507" + call + "89c3" + end, false},
		"a wide write to the copy":   {start + "7503 4831db" + end, false},
		"a byte written to the copy": {start + "7502 b301" + end, false},
		"another result":             {start + "7504" + end + " 31c0 5b c3", false},
		"a jump into the epilogue":   {start + "7704" + end + call + "ebf7", false},
		"a loop":                     {start + "74f4" + end, false},
		"a jump to a cold part":      {start + "7740" + end, false},
		"a branch before the call":   {"7400 " + start + "7600" + end, false},
		"a result that is changed":   {"53 e800000000 f7d8 89c3 7600" + end, false},
		"no branch":                  {"53 e800000000 5b c3", false},
	} {
		function, err := hex.DecodeString(strings.ReplaceAll(c.code, " ", ""))
		if place, found := resultKnown(function); found != c.found || found && place != 11 || err != nil {
			t.Errorf("%s: got %d, %v (%v)", name, place, found, err)
		}
	}
}

func TestLlamaDecodeHasItsResultEarly(t *testing.T) {
	for _, build := range []string{"llama-cuda-6800", "llama-cuda-7880", "llama-cpu-9222"} {
		object := open(t, filepath.Join(testbed.Runtime(t, build), "lib", "libllama.so"))
		if _, found := object.ResultKnown(object.Functions([]string{"llama_decode"})["llama_decode"]); !found {
			t.Errorf("%s is probed at its return", build)
		}
	}
}
