package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/llmtrace/llmtrace/internal/launch"
	"github.com/llmtrace/llmtrace/internal/planted"
)

type outputFlags struct {
	path  string
	force bool
	// fresh refuses any path that exists, even as an empty file or a stream.
	fresh bool
}

func (f *outputFlags) register(command *cobra.Command, usage string) {
	command.Flags().StringVarP(&f.path, "output", "o", "", usage)
	command.Flags().BoolVarP(&f.force, "force", "f", false, "replace the output file if it exists")
}

// output is a file being written.
type output struct {
	*os.File
	path string
	// created is set if there was no such file before, and reused if there was an empty one.
	created, reused bool
	// displaced is where the file that is being replaced waits until the new one is closed.
	displaced string
}

func cannotWrite(path string, cause error) error {
	var pathErr *fs.PathError
	if errors.As(cause, &pathErr) {
		cause = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w; choose another path with -o", path, cause)
}

// create never writes through a link, which someone may have planted for root, and replaces a file
// that holds anything only when told to. The file belongs to the user behind sudo.
func (f outputFlags) create() (*output, error) {
	o := &output{path: f.path}
	if err := planted.CheckFolders(f.path); err != nil && !isOwnDescriptor(f.path) {
		return nil, cannotWrite(f.path, err)
	}
	existing, err := os.Lstat(f.path)
	switch {
	case err != nil:
	case f.fresh:
		return nil, fmt.Errorf("%s exists; choose another path", f.path)
	case isOwnDescriptor(f.path):
		if o.File, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return nil, cannotWrite(f.path, err)
		}
		return o, nil
	case existing.IsDir():
		return nil, cannotWrite(f.path, errors.New("it is a folder"))
	case existing.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0:
		if existing.Mode()&fs.ModeNamedPipe != 0 && planted.Foreign(existing) {
			return nil, cannotWrite(f.path, errors.New("it is a pipe that belongs to another user"))
		}
		return o, o.reuse(existing)
	case existing.Mode().IsRegular() && existing.Size() == 0 && !planted.Foreign(existing):
		// As mktemp leaves it.
		return o, o.reuse(existing)
	case !f.force:
		return nil, fmt.Errorf("%s exists; choose another path, or replace it with --force", f.path)
	default:
		o.displaced = fmt.Sprintf("%s.replaced-%d", f.path, os.Getpid())
		if err := os.Rename(f.path, o.displaced); err != nil {
			return nil, cannotWrite(f.path, errors.Unwrap(err))
		}
	}
	if o.File, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		o.discard()
		return nil, cannotWrite(f.path, err)
	}
	o.created = true
	if user, underSudo := launch.SudoUser(); underSudo {
		_ = o.Chown(user.UID, user.GID) // Some file systems have no owners.
	}
	return o, nil
}

func isOwnDescriptor(path string) bool {
	path = filepath.Clean(path)
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/")
}

func (o *output) reuse(seen fs.FileInfo) (err error) {
	if o.File, err = os.OpenFile(o.path, os.O_WRONLY|planted.NoFollow, 0); err != nil {
		return cannotWrite(o.path, err)
	}
	if opened, err := o.Stat(); err != nil || !os.SameFile(seen, opened) {
		_ = o.File.Close()
		return cannotWrite(o.path, errors.New("it was replaced while it was being opened"))
	}
	o.reused = seen.Mode().IsRegular()
	return nil
}

// Close keeps the new file.
func (o *output) Close() error {
	err := o.File.Close()
	if err == nil && o.displaced != "" {
		err = os.Remove(o.displaced)
	}
	return err
}

// discard leaves things as they were before create.
func (o *output) discard() {
	if o.reused {
		_ = o.Truncate(0)
	}
	_ = o.File.Close()
	if o.created {
		_ = os.Remove(o.path)
	}
	if o.displaced != "" {
		_ = os.Rename(o.displaced, o.path)
	}
}

// spare refuses an output that is one of the inputs.
func (f outputFlags) spare(inputs ...string) error {
	existing, _ := os.Stat(f.path)
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, existing) {
			return fmt.Errorf("%s is the recording itself; choose another path with -o", f.path)
		}
	}
	return nil
}

// write sends a finished document to the chosen file, or else to standard output.
func (f outputFlags) write(render func(to *os.File) error) error {
	if f.path == "" || f.path == "-" {
		return render(os.Stdout)
	}
	file, err := f.create()
	if err != nil {
		return err
	}
	if err := render(file.File); err != nil {
		file.discard()
		return cannotWrite(f.path, err)
	}
	return file.Close()
}

// formatFlags are --format and its shorthand --json.
type formatFlags struct {
	name string
	json bool
}

func (f *formatFlags) register(command *cobra.Command, names []string) {
	command.Flags().StringVar(&f.name, "format", "text", "one of "+strings.Join(names, ", "))
	command.Flags().BoolVar(&f.json, "json", false, "the same as --format json")
}

func (f formatFlags) choose(names []string) (string, error) {
	switch {
	case !slices.Contains(names, f.name):
		return "", fmt.Errorf("there is no format %q; use one of %s", f.name, strings.Join(names, ", "))
	case f.json && f.name != "text" && f.name != "json":
		return "", fmt.Errorf("--json and --format %s disagree; give one of them", f.name)
	case f.json:
		return "json", nil
	}
	return f.name, nil
}
