package placeholder

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
)

func parse(t *testing.T, s string) (Pattern, error) {
	t.Helper()
	return NewNames(true, []string{"Sample ID", "home", "x"}, nil).Parse(s)
}

// row is an item and its cells.
func row(cells ...string) [][]byte { return text.Bytes(cells) }

func TestFill(t *testing.T) {
	const otherBraces = `${HOME} ${index} {print $1} { x } {a,b} {3} {y} \{3} {`
	values := Values{Index: 7, Job: 2, Attempt: 3, Row: row("{index}", "s1", "h", "ex")}
	for s, want := range map[string]string{
		"{index}-{job}.{attempt}":           "7-2.3",
		"{}":                                "{index}",
		"{sample_id}{SAMPLE-ID}{Sample ID}": "s1s1s1",
		"{{x}}":                             "{ex}",
		`\{index} \{} \{indx}`:              "{index} {} {indx}",
		otherBraces:                         otherBraces,
		`\{other} {x:-unused} {row.x}`:      "{other} ex ex",
	} {
		if pattern, err := parse(t, s); err != nil || pattern.Fill(values) != want {
			t.Errorf("%s: got %q, %v; want %q", s, pattern.Fill(values), err, want)
		}
	}
	for s, want := range map[string]string{
		"{idnex}": "{index}", "{Index}": "{index}", "{sampel_id}": "{sample_id}", "{item}": "{}",
		"{index:03d}": "{index}", "{idx}": "{index}", "{sample}": "{sample_id}", "{home_dir}": "{home}",
	} {
		if _, err := parse(t, s); err == nil || !strings.Contains(err.Error(), "did you mean "+want) {
			t.Errorf("%s: got %v", s, err)
		}
	}
	if pattern, _ := (Names{}).Parse("find -exec {} +"); pattern.Fill(values) != "find -exec {} +" {
		t.Error("{} was replaced in a job with no items")
	}
}

// The real shells judge the quoting.
func TestScriptsKeepValuesAsText(t *testing.T) {
	const value = `a  'b' "c" $(echo d) ` + "`echo e`" + ` * \ ; #`
	values := Values{Index: 20, Row: row("", "", "4", value)}
	for source, want := range map[string]string{
		`printf %s {x}`:                                  value,
		`printf %s "<{x}>"`:                              "<" + value + ">",
		`printf %s '<{x}>'`:                              "<" + value + ">",
		`printf %s "it's" \' {x}`:                        "it's'" + value,
		`printf %s "$(printf %s {x})" {x}`:               value + value,
		"printf %s \"`printf %s {x}`\"":                  value,
		"# it's a note\nprintf %s {x}":                   value,
		`printf %s {x}#'{x}'`:                            value + "#" + value,
		`case a in a) printf %s {x};; esac`:              value,
		`printf %s $(( ({index} + 1) * {home} )) {x}`:    "84" + value,
		"cat <<END\nit's {x}\nEND\nprintf %s '{x}'":      "it's " + value + "\n" + value,
		"cat <<-'END'\n\tit's\n\tEND\nprintf %s {x} {x}": "it's\n" + value + value,
	} {
		pattern, _ := parse(t, source)
		script, err := pattern.Script()
		if err != nil {
			t.Fatal(source, err)
		}
		variables, err := script.Variables(values)
		if err != nil {
			t.Fatal(source, err)
		}
		for _, shell := range []string{"sh", "bash"} {
			command := exec.Command(shell, "-c", script.Text)
			command.Env = slices.Concat(variables, script.Implied(values))
			if got, err := command.CombinedOutput(); string(got) != want || err != nil {
				t.Errorf("%s -c %q gave %q, %v; want %q", shell, script.Text, got, err, want)
			}
		}
	}
}

func TestScriptsRefuseWhatCannotStayText(t *testing.T) {
	pattern, _ := parse(t, "cat <<'END'\n{x}\nEND")
	if _, err := pattern.Script(); err == nil {
		t.Error("a placeholder in a quoted here-document was accepted")
	}
	pattern, _ = parse(t, "echo $(({} + 1))")
	script, _ := pattern.Script()
	if _, err := script.Variables(Values{Row: row("a[$(echo ran)]")}); err == nil {
		t.Error("text was let into arithmetic")
	}
}

func TestADefaultFillsOnlyAnEmptyCell(t *testing.T) {
	values := Values{Row: row("", " ", "", "ex")}
	const source = `printf '[%s]' {sample_id:-a b} {home:-} {home:-$(echo ran)} {x:-no}`
	const want = "[a b][][$(echo ran)][ex]"
	pattern, _ := parse(t, source)
	script, _ := pattern.Script()
	whole, err := script.WithValues(values)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := exec.Command("env", "-i", "/bin/sh", "-c", whole).Output(); string(got) != want || err != nil {
		t.Errorf("%s gave %q, %v", whole, got, err)
	}
}

func TestBashsOwnQuotesKeepValuesAsText(t *testing.T) {
	pattern, _ := parse(t, `printf %s $'it\'s\t{x}\t' {x}`)
	script, _ := pattern.Script()
	whole, _ := script.WithValues(Values{Row: row("", "", "", `a\n 'b`)})
	if got, err := exec.Command("bash", "-c", whole).Output(); string(got) != "it's\ta\\n 'b\ta\\n 'b" || err != nil {
		t.Errorf("%s gave %q, %v", whole, got, err)
	}
}

func TestAColumnNamedLikeAnotherMattersOnlyWhenUsed(t *testing.T) {
	names := NewNames(true, []string{"index", "rank", "note", "Note", "id"}, []string{"role", "rank"})
	values := Values{Index: 7, Row: row("", "ACGT", "genus", "", "", "s1"), Gang: []string{"worker", "3"}}
	pattern, err := names.Parse("{id} {row.index} {Index} {row.rank} {role}")
	if err != nil || pattern.Fill(values) != "s1 ACGT ACGT genus worker" {
		t.Errorf("got %q, %v", pattern.Fill(values), err)
	}
	for s, want := range map[string]string{
		"{index}": "write {row.index}", "{rank}": "write {row.rank}", "{note}": "two columns",
	} {
		if _, err := names.Parse(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", s, err)
		}
	}
}

func TestTheScriptOfAShellIsFound(t *testing.T) {
	for command, want := range map[string]int{
		"sh -c S":                          2,
		"/bin/bash -lc S name":             2,
		"bash -eo pipefail -c S":           4,
		"bash -c -e -- S":                  4,
		"timeout 9 env -i zsh --norc -c S": 7,
		"bash script.sh -c S":              -1,
		"wc -c S":                          -1,
		"sh -e":                            -1,
	} {
		if got := ScriptArgument(strings.Fields(command)); got != want {
			t.Errorf("%s: got %d, want %d", command, got, want)
		}
	}
}
