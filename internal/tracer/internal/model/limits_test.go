package model

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/llmtrace/llmtrace/internal/event"
)

// pack gives a string its length first, as both formats do.
func pack(values ...any) (data []byte) {
	for _, value := range values {
		if text, is := value.(string); is {
			data = append(binary.LittleEndian.AppendUint64(data, uint64(len(text))), text...)
		} else {
			data, _ = binary.Append(data, binary.LittleEndian, value)
		}
	}
	return data
}

func put(t testing.TB, folder, name string, data []byte) string {
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func ggufStart(tensors, keys uint64) []byte { return pack([]byte("GGUF"), uint32(3), tensors, keys) }

func TestASparseGGUFCannotClaimEndlessWork(t *testing.T) {
	words := pack("tokenizer.ggml.tokens", uint32(ggufArray), uint32(ggufString), uint64(1<<35))
	for want, start := range map[string][]byte{
		"over the limit of 65536":  ggufStart(1<<30, 0),
		"metadata is over 256 MiB": append(ggufStart(0, 1), words...),
	} {
		path := put(t, t.TempDir(), "model.gguf", start)
		if err := os.Truncate(path, 1<<40); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAGGUFTensorWithALongNameIsRefused(t *testing.T) {
	for length, refused := range map[int]bool{maxTensorNameBytes: false, maxTensorNameBytes + 1: true} {
		tensor := pack(strings.Repeat("n", length), uint32(1), uint64(2), uint32(0), uint64(0), make([]byte, 64))
		if _, err := Read(put(t, t.TempDir(), "model.gguf", append(ggufStart(1, 0), tensor...))); (err != nil) != refused {
			t.Errorf("a name of %d bytes gave %v", length, err)
		}
	}
}

func TestLongNamesInAFolderAreCut(t *testing.T) {
	long, folder := strings.Repeat("n", 1<<20), t.TempDir()
	put(t, folder, configName, []byte(`{"model_type": "llama"}`))
	put(t, folder, singleName, pack(`{"`+long+`":{"dtype":"`+long+`","shape":[2],"data_offsets":[0,8]}}`))
	tensor := readFolder(localFiles{}, folder).Blueprint.Tensors[0]
	put(t, folder, indexName, []byte(`{"weight_map":{"a":"`+long+`"}}`))
	for what, text := range map[string]string{"name": tensor.Name, "type": tensor.Type, "problem": readFolder(localFiles{}, folder).Blueprint.Problem} {
		if len(text) != len(event.Clip(long)) {
			t.Errorf("the %s has %d bytes", what, len(text))
		}
	}
}

func readWithHeader(t *testing.T, header string) (bytes uint64, err error) {
	folder := t.TempDir()
	put(t, folder, configName, []byte(`{"model_type": "llama"}`))
	put(t, folder, singleName, pack(header))
	m, err := Read(folder)
	if err != nil {
		return 0, err
	}
	return m.InputBytes, nil
}

func TestASafetensorsHeaderOfTinyValuesIsRefused(t *testing.T) {
	if _, err := readWithHeader(t, `{"a":{"shape":[`+strings.Repeat("1,", maxJSONValues+1)+`1]}}`); err == nil || !strings.Contains(err.Error(), "4194304 values") {
		t.Errorf("got %v", err)
	}
}

func TestSafetensorsMetadataMayHaveAnyKey(t *testing.T) {
	const tensor = `"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}`
	if bytes, err := readWithHeader(t, `{"__metadata__":{"shape":"round"},`+tensor+`}`); bytes != 8 || err != nil {
		t.Errorf("got %d bytes, %v", bytes, err)
	}
	if _, err := readWithHeader(t, `{"b":{"shape":"round"},`+tensor+`}`); err == nil {
		t.Error("a tensor with a word for its shape was accepted")
	}
}

func FuzzGGUF(f *testing.F) {
	f.Add(append(ggufStart(1, 3), pack(
		"general.architecture", uint32(ggufString), "llama", "llama.block_count", uint32(4), uint32(2),
		"llama.attention.head_count_kv", uint32(ggufArray), uint32(4), uint64(2), []uint32{1, 2},
		"blk.1.attn_q.weight", uint32(1), uint64(2), uint32(0), uint64(0), make([]byte, 64))...))
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Read(put(t, folder, "model.gguf", data))
		if err == nil && len(m.LayerBytes) > maxLayers+1 {
			t.Errorf("it has %d layers", len(m.LayerBytes))
		}
	})
}
