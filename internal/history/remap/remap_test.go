package remap

import (
	"os"
	"os/exec"
	"testing"
)

func rulesOf(t *testing.T, written ...string) *Rules {
	var rules Rules
	for _, rule := range written {
		if err := rules.Add(rule); err != nil {
			t.Fatal(err)
		}
	}
	return &rules
}

func TestOnlyWholeNamesAreReplaced(t *testing.T) {
	here, _ := os.Getwd()
	rules := rulesOf(t, "/data/=/new/", "/data/deep=/data", "sander=./fake", "module load=true", "never=x")
	for before, want := range map[string]string{
		"/data/a --in=/data A=/data:/data/deep/x":            "/new/a --in=/new A=/new:/data/x",
		"/database /other/data $HOME/data ${X}/data /data.1": "/database /other/data $HOME/data ${X}/data /data.1",
		"sander /bin/sander sander2; module load x":          here + "/fake /bin/sander sander2; true x",
	} {
		if got := rules.Text(before); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if unused := rules.Unused(); len(unused) != 1 || unused[0] != "never" {
		t.Error(unused)
	}
}

func TestAPathStaysOneWordInAScript(t *testing.T) {
	const odd = "/it's \"a\" $b `c` \\d"
	script := rulesOf(t, "/old="+odd).Shell("printf '%s|' /old/a \"/old/b\" '/old/c'; cat <<E\n/old\nE")
	const want = odd + "/a|" + odd + "/b|" + odd + "/c|" + odd + "\n"
	out, err := exec.Command("sh", "-c", script).Output()
	if err != nil || string(out) != want {
		t.Errorf("%s gave %q, %v", script, out, err)
	}
}
