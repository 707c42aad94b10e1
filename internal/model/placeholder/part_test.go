package placeholder

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// pathParts has what GNU parallel 20221122 gives for {.}|{/}|{//}|{/.}.
var pathParts = map[string]string{
	"d/a.fq.gz":   "d/a.fq|a.fq.gz|d|a.fq",
	"a":           "a|a|.|a",
	"a.b/c":       "a.b/c|c|a.b|c",
	".bashrc":     "|.bashrc|.|",
	"d/.bashrc":   "d/|.bashrc|d|",
	"d/.x.y":      "d/.x|.x.y|d|.x",
	"dir/":        "dir/||.|",
	"a/b.c//":     "a/b.c//||a|",
	"/":           "/||/|",
	"//":          "//||/|",
	"/a":          "/a|a|/|a",
	"//a":         "//a|a|/|a",
	"/a/":         "/a/||/|",
	"a//b":        "a//b|b|a|b",
	"a.":          "a|a.|.|a",
	"..":          ".|..|.|.",
	"../a":        "../a|a|..|a",
	"a/./b/../c":  "a/./b/../c|c|a/./b/..|c",
	"\xff/é.\xfe": "\xff/é|é.\xfe|\xff|é",
	"x\na/b.c":    "x\na/b|x\nb.c|x\na|x\nb",
	"a/b\nc/d.e":  "a/b\nc/d|b\nc/d.e|a/b\nc|b\nc/d",
}

const allParts = "{.}|{/}|{//}|{/.}"

func TestPartsOfPaths(t *testing.T) {
	ofItem, _ := NewNames(true, nil, nil).Parse(allParts)
	ofColumn, _ := parse(t, "{x.}|{X/}|{row.x//}|{x/.}")
	for path, want := range pathParts {
		if got := ofItem.Fill(Values{Row: row(path)}); got != want {
			t.Errorf("the item %q: got %q, want %q", path, got, want)
		}
		if got := ofColumn.Fill(Values{Row: row("", "", "", path)}); got != want {
			t.Errorf("the cell %q: got %q, want %q", path, got, want)
		}
	}
}

func TestPartsAreGNUParallels(t *testing.T) {
	version, _ := exec.Command("parallel", "--version").Output()
	if !strings.HasPrefix(string(version), "GNU") {
		t.Skip("GNU parallel is not installed")
	}
	t.Setenv("HOME", t.TempDir())
	for path, want := range pathParts {
		got, err := exec.Command("parallel", "-0", "-q", "printf", "%s", allParts, ":::", path).Output()
		if string(got) != want || err != nil {
			t.Errorf("%q: it gives %q, %v; the table has %q", path, got, err, want)
		}
	}
}

func TestWhatIsAPart(t *testing.T) {
	const other = `{index.} {1.} {..} {./} {///} { / } ${x/} ${x//} {s/x//} \caption{Done.} \{Done.}`
	table := NewNames(true, []string{"no", "No.", "x"}, nil)
	for _, test := range []struct {
		names      Names
		row        [][]byte
		text, want string
	}{
		{Names{}, nil, allParts + ` \{.} {x/}`, allParts + ` \{.} {x/}`},
		{table, row("", "a.b", "c.d", ""), other, other},
		{table, row("", "a.b", "c.d", ""), "{No.} {no/.} {No..}", "c.d a c"},
		{table, row("", "a.b", "c.d", ""), `\{.} \{no/} \{reads/}`, "{.} {no/} {reads/}"},
		{table, row("", "d/", "", ""), "{no/:-none} {x//:-none} [{x//:-}]", "none none []"},
		{NewNames(true, []string{"file"}, nil), row(`"a,b.txt"`, "a,b.txt"), "{.}", "a,b"},
	} {
		pattern, err := test.names.Parse(test.text)
		if got := pattern.Fill(Values{Row: test.row}); got != test.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", test.text, got, err, test.want)
		}
	}
}

func TestPartsMentionTheirColumns(t *testing.T) {
	if got := Mentioned("{/.} {Reads//} {No.}"); !slices.Equal(got, []string{"", "reads", "reads//", "no", "no."}) {
		t.Errorf("got %q", got)
	}
}
