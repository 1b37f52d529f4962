package code

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestADebugFileOfAnotherBuildIsNotBelieved(t *testing.T) {
	for _, buildID := range []string{"sha1", "none"} {
		for rebuilt, wantLine := range map[bool]int{false: 1, true: 0} {
			script := `build() { cc -g -shared -nostdlib -Wl,--build-id=` + buildID + ` -xc - -o "$1" && objcopy --only-keep-debug "$1" f.debug; }
				echo 'int f(void) { return 1; }' | build f.so && objcopy --strip-debug --add-gnu-debuglink=f.debug f.so`
			if rebuilt {
				script += ` && printf '\n\nint f(void) { return 2; }\n' | build later.so`
			}
			shell := exec.Command("sh", "-c", script)
			shell.Dir = t.TempDir()
			if output, err := shell.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			object := open(t, filepath.Join(shell.Dir, "f.so"))
			f, _ := object.symbols().lookup("f")
			if frames := object.Frames(f.address); frames[0].Function != "f" || frames[0].Line != wantLine {
				t.Errorf("with the build ID %s, rebuilt %v: %+v", buildID, rebuilt, frames)
			}
		}
	}
}
