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
	t.Parallel()
	bin, home := t.TempDir(), t.TempDir()
	Install(t, system, bin)
	path := "PATH=" + bin + ":/usr/bin:/bin"
	env := []string{path, "HOME=" + home, "STANDIN_DIR=" + t.TempDir(), "STANDIN_HOSTS=n01 n02", "PRIVATE=leaked"}
	c := cluster{t, home, env}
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
	cmd.Dir = c.home
	cmd.Env = c.env
	out, _ := cmd.CombinedOutput()
	return string(out)
}

// matches lets a dot match a line's end too.
func matches(out, pattern string) bool { return regexp.MustCompile("(?s)" + pattern).MatchString(out) }

func (c cluster) expect(command, pattern string) {
	c.Helper()
	if out := c.run(command); !matches(out, pattern) {
		c.Errorf("%s printed\n%s\nwant %s", command, out, pattern)
	}
}

func (c cluster) await(command, pattern string) {
	c.Helper()
	deadline := time.After(time.Minute)
	for {
		out := c.run(command)
		if matches(out, pattern) {
			return
		}
		select {
		case <-deadline:
			c.Fatalf("%s still prints\n%s\nwant %s", command, out, pattern)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
