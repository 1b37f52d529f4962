// Package testbed runs real LLM runtimes for tests, on generated models and on
// stand-ins for NVIDIA's libraries, so that no GPU and no download of weights
// is needed. Its functions fail the test rather than return an error, and
// whatever they start ends with the test.
package testbed

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Runtime returns the folder where scripts/install-runtimes put the named runtime.
func Runtime(t testing.TB, name string) string {
	t.Helper()
	return installed(t, name, "scripts/install-runtimes "+name)
}

// installed returns a folder of the test bed, or fails with the command that fills it.
func installed(t testing.TB, name, command string) string {
	t.Helper()
	folder := filepath.Join(cacheRoot(t), name)
	if _, err := os.Stat(filepath.Join(folder, ".installed")); err != nil {
		t.Fatalf("%s is not installed; run: %s", name, command)
	}
	return folder
}

// RealDriver returns the folder of NVIDIA's own libcuda.so.1 in "driver-575" or "driver-595".
func RealDriver(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Runtime(t, name), "cuda-compat")
}

func cacheRoot(t testing.TB) string {
	t.Helper()
	if root := os.Getenv("LLMTRACE_TESTBED"); root != "" {
		return root
	}
	home, err := os.UserHomeDir()
	check(t, err)
	return filepath.Join(home, ".cache", "llmtrace")
}

// inRepository finds a path of the repository from a test's working directory.
func inRepository(t testing.TB, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("the working directory is outside the repository")
	return ""
}

// cached returns a folder that build has filled. It builds again only when the
// recipe or a file under sources, a folder of the repository, has changed.
func cached(t testing.TB, sources, recipe string, build func(dir string)) string {
	t.Helper()
	tree := os.DirFS(inRepository(t, sources))
	inputs := []byte(recipe)
	check(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		inputs = append(append(inputs, path...), content...)
		return err
	}))
	digest := sha256.Sum256(inputs)
	dir := filepath.Join(cacheRoot(t), "built", fmt.Sprintf("%s-%x", filepath.Base(sources), digest[:6]))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}

	// Other packages' tests may be building the same thing; the first rename wins.
	check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	check(t, err)
	defer func() { check(t, os.RemoveAll(draft)) }()
	check(t, os.Chmod(draft, 0o755))
	build(draft)
	if err := os.Rename(draft, dir); !os.IsExist(err) {
		check(t, err)
	}
	return dir
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runTool(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, output)
	}
}
