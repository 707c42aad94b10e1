package spec

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

func oneRow(value string) (*pb.Items, placeholder.Values) {
	items := tableOf([]string{"v"}, value, value)
	return items, placeholder.Values{Row: Row(items, 0), Index: 2}
}

func script(source string) *pb.Template {
	return &pb.Template{Shell: true, Command: [][]byte{[]byte(source)}}
}

func TestShownCommandsDoWhatTheTaskDid(t *testing.T) {
	templates := []*pb.Template{
		{Command: text.Bytes([]string{"printf", "%s|", "{v}", "x{v}"})},
		{Command: text.Bytes([]string{"env", "-i", "/bin/sh", "-c", "printf '%s|' {v} x{v}"})},
		script(`printf '%s|' {v} "a {v}" 'b {v}' $'c {v}' "$(printf %s {v})" $((1 + {index}))`),
		script("a=1; printf '%s|' $a{v} \"$a{v}\" \"`printf %s {v}`\" {v}>&1 # {v}"),
		script("cat <<END\n{v}\nEND\n\tprintf '%s|' \"${unset:-\"{v}\"}\""),
	}
	values := []string{
		"liver", "2", "", "END", "a b", "it's", "$(echo hit)", "`echo hit`", `"; echo hit; "`, "'; echo hit; '", `a\`,
		"x\necho hit", "\x1b[2J\xff!\u202e", "*",
	}
	for _, template := range templates {
		for _, value := range values {
			items, filled := oneRow(value)
			recipes, err := CommandTemplates(template, items)
			if err != nil {
				t.Fatal(err)
			}
			command, _ := recipes[0].Command(filled)
			task := exec.Command(command.Words[0], command.Words[1:]...)
			task.Env = append(task.Environ(), append(command.Env, "MUSTER_INDEX=2")...)
			want, err := task.Output()
			if err != nil {
				t.Fatal(command.Words, err)
			}
			shown := ShownProcess(template, items, 0, "/", filled).Command
			if got, _ := exec.Command("bash", "-c", shown).Output(); string(got) != string(want) {
				t.Errorf("%s\nprints %q, not %q", shown, got, want)
			}
			if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q has a control character", shown)
			}
		}
	}
}

func TestShownScriptsAreReadableAndMasked(t *testing.T) {
	for _, test := range []struct{ script, value, want string }{
		{"gzip -c {v} > {v}.gz", "a.fq", `'gzip -c a.fq > a.fq.gz'`},
		{"wc {v}", "a b", `"wc 'a b'"`},
		{"login --password {v}", "open sesame", `'login --password ***'`},
		{"echo {v}x {v}", "a token=b",
			`'MUSTER_COLUMN_1='\''a token=***'\''; echo "${MUSTER_COLUMN_1}"x "${MUSTER_COLUMN_1}"'`},
	} {
		items, values := oneRow(test.value)
		got := ShownProcess(script(test.script), items, 0, "/", values).Command
		if want := "bash --norc -eo pipefail -c " + test.want; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
