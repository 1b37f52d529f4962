package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"unicode/utf16"
)

// invisible matches the characters that encoding/json leaves as they are and a terminal acts on.
var invisible = regexp.MustCompile(`[\x{7f}-\x{9f}\p{Cf}]`)

func writeJSON(w io.Writer, value any) error { return encodeJSON(w, value, "  ") }

func writeJSONLine(w io.Writer, value any) error { return encodeJSON(w, value, "") }

func encodeJSON(w io.Writer, value any, indent string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(invisible.ReplaceAllFunc(encoded.Bytes(), escapeInJSON))
	return err
}

func escapeInJSON(character []byte) (escaped []byte) {
	for _, unit := range utf16.Encode(bytes.Runes(character)) {
		escaped = fmt.Appendf(escaped, `\u%04x`, unit)
	}
	return escaped
}
