package standin

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

type cluster struct {
	*testing.T
	home string
	env  []string
}

func newCluster(t *testing.T, system string) cluster {
	bin, home := t.TempDir(), t.TempDir()
	Install(t, system, bin)
	path := "PATH=" + bin + ":/usr/bin:/bin"
	c := cluster{t, home, []string{path, "HOME=" + home, "STANDIN_DIR=" + t.TempDir(), "STANDIN_HOSTS=n01 n02", "PRIVATE=leaked"}}
	c.write(".bash_profile", path)
	return c
}

func (c cluster) write(name, text string) {
	if err := os.WriteFile(filepath.Join(c.home, name), []byte(text+"\n"), 0o700); err != nil {
		c.Fatal(err)
	}
}

// run returns the output of a shell command, followed by its exit status in brackets.
func (c cluster) run(command string) string {
	cmd := exec.Command("/bin/sh", "-c", command+`; printf '[%d]' $?`)
	cmd.Dir, cmd.Env = c.home, c.env
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func (c cluster) expect(command, pattern string) {
	c.Helper()
	if out := c.run(command); !regexp.MustCompile("(?s)" + pattern).MatchString(out) {
		c.Errorf("%s printed\n%s\nwant %s", command, out, pattern)
	}
}

func (c cluster) await(command, pattern string) {
	c.Helper()
	deadline := time.After(time.Minute)
	for out := ""; !regexp.MustCompile("(?s)" + pattern).MatchString(out); out = c.run(command) {
		select {
		case <-deadline:
			c.Fatalf("%s still prints\n%s\nwant %s", command, out, pattern)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
