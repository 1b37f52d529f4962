package model

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/llmtrace/llmtrace/internal/event"
)

const (
	indexName          = "model.safetensors.index.json"
	singleName         = "model.safetensors"
	maxIndexBytes      = 64 << 20
	maxAllHeadersBytes = 128 << 20
	// The format's own limit.
	maxHeaderBytes = 100_000_000
)

var errNoWeights = errors.New("the folder has neither " + singleName + " nor " + indexName)

// readTensors goes by the index where there is one, since a folder may hold the weights twice.
func readTensors(files opener, folder string) ([]event.Tensor, error) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	var read allowance
	err := readJSON(files, path.Join(folder, indexName), maxIndexBytes, &index)
	if errors.Is(err, fs.ErrNotExist) {
		tensors, err := readSafetensors(files, path.Join(folder, singleName), &read)
		if errors.Is(err, fs.ErrNotExist) {
			err = errNoWeights
		}
		return tensors, err
	} else if err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if len(names) == 0 || len(names) > maxShards {
		return nil, fmt.Errorf("%s lists %d files, not 1 to %d; download it again", path.Join(folder, indexName), len(names), maxShards)
	}
	shards, problems := make([][]event.Tensor, len(names)), make([]error, len(names))
	var readers errgroup.Group
	readers.SetLimit(4)
	for i, name := range names {
		readers.Go(func() error {
			shards[i], problems[i] = readSafetensors(files, path.Join(folder, name), &read)
			return nil
		})
	}
	_ = readers.Wait() // The first shard's problem is told, not the earliest.
	for i, err := range problems {
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s lacks %s, which its index lists; finish the download", folder, names[i])
		} else if err != nil {
			return nil, err
		}
	}
	return slices.Concat(shards...), nil
}

// allowance counts what the headers of one model have taken.
type allowance struct{ bytes, values atomic.Int64 }

func readSafetensors(files opener, name string, read *allowance) ([]event.Tensor, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	refuse := func(format string, arguments ...any) error {
		return fmt.Errorf("%s %s; download it again", name, fmt.Sprintf(format, arguments...))
	}
	var prefix [8]byte
	if _, err := io.ReadFull(file, prefix[:]); err != nil {
		return nil, refuse("is truncated before its header")
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if string(prefix[:]) == "version " {
		return nil, fmt.Errorf("%s is a Git LFS pointer; run git lfs pull", name)
	} else if length > maxHeaderBytes {
		return nil, refuse("claims a header of %d bytes, over the format's limit of 100 MB", length)
	}
	tooLarge := fmt.Errorf("the safetensors headers in %s have over %d MiB or %d values, which no model's have", path.Dir(name), maxAllHeadersBytes>>20, maxJSONValues)
	if read.bytes.Add(int64(length)) > maxAllHeadersBytes {
		return nil, tooLarge
	}
	text, err := io.ReadAll(io.LimitReader(file, int64(length)))
	if err != nil || uint64(len(text)) < length {
		return nil, refuse("is truncated after %d of its header's %d bytes", len(text), length)
	}
	if read.values.Add(countValues(text)) > maxJSONValues {
		return nil, tooLarge
	}
	var header map[string]struct {
		Type    string    `json:"dtype"`
		Shape   []int64   `json:"shape"`
		Offsets [2]uint64 `json:"data_offsets"`
	}
	// The metadata's keys are free, so one may be a tensor's with a string for its value.
	if err := json.Unmarshal(text, &header); err != nil && json.Unmarshal(withoutMetadata(text), &header) != nil {
		return nil, refuse("has a malformed header (%v)", err)
	}
	delete(header, "__metadata__")
	tensors := make([]event.Tensor, 0, len(header))
	for key, t := range header {
		if t.Offsets[1] < t.Offsets[0] {
			return nil, refuse("has a malformed header (a tensor ends before it begins)")
		}
		tensors = append(tensors, event.Tensor{Name: event.Clip(key), Type: event.Clip(strings.ToLower(t.Type)), Shape: t.Shape, Bytes: t.Offsets[1] - t.Offsets[0]})
	}
	return tensors, nil
}

func withoutMetadata(text []byte) []byte {
	var entries map[string]json.RawMessage
	if json.Unmarshal(text, &entries) == nil {
		delete(entries, "__metadata__")
		text, _ = json.Marshal(entries)
	}
	return text
}
