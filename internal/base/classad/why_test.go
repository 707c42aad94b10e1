package classad

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func checkWhy(t *testing.T, expr *Expr, ads []Ad, end string) {
	t.Helper()
	got := expr.WhyNone(slices.Values(ads), "node", now)
	isEmptyAlike := (got == "") == (end == "")
	if !strings.HasSuffix(got, end) || !isEmptyAlike {
		t.Errorf("%s\n got: %s\nwant: %s", brief(expr.String()), got, end)
	}
}

func TestWhyNone(t *testing.T) {
	nodes := []Ad{
		adOf(t, `Machine="node1.example.org"; State="Unclaimed"; Activity="Idle"; `+
			`Memory=512; GPUs=1; Fast=true; Kind="gpu-large"; Rack="7"; Tags={"a"}`),
		adOf(t, `Machine="node2.example.org"; State="Claimed"; Activity="Busy"; `+
			`Memory=2048; GPUs=0; Fast=true; Kind="cpu"`),
		adOf(t, `Machine="node3.example.org"; State="Claimed"; Activity="Busy"; `+
			`Memory=2048; GPUs=1; Fast=false; Kind="cpu"`),
	}
	for _, c := range []struct{ source, want string }{
		{"Fast", ""},
		{"false", "no node passes `false`"},
		{"Fast && ((memory > 4000) && GPUs)", "no node passes `memory > 4000`: Memory ranges from 512 to 2048"},
		{"(Memory + 1) * 2 < 0", "no node passes `(Memory + 1) * 2 < 0`: Memory ranges from 512 to 2048"},
		{
			`Fast && Memory < 600 && Kind=="cpu"`,
			"some nodes pass `Memory < 600` and some pass `Kind==\"cpu\"`, but none passes both",
		},
		{"Fast && GPUs > 0 && Memory > 600", "no node that passes the first 2 clauses also passes `Memory > 600`"},
		{"Memroy > 1", `: no node has the attribute Memroy; did you mean "Memory"?`},
		{"TARGET.Disk > CurrentTime", ": no node has the attribute Disk"},
		{`State == "Claimd"`, `: State is "Claimed" or "Unclaimed"; did you mean "Claimed"?`},
		{`"x" == State || Memory < 0`, `: State is "Claimed" or "Unclaimed"`},
		{`State=="Idle"`, ": State is \"Claimed\" or \"Unclaimed\"; did you mean `Activity == \"Idle\"`?"},
		{
			`Machine == "node*.example.org"`,
			": == takes no wildcards; write `regexp(\"^node.*\\.example\\.org$\", Machine)`",
		},
		{
			"State == Claimed",
			": no node has the attribute Claimed; text needs double quotes, as in `State == \"Claimed\"`",
		},
		{"State == 'Claimed'", "as in `State == \"Claimed\"`"},
		{"Kind == gpu-large", "as in `Kind == \"gpu-large\"`"},
		{"State == Activty", `: no node has the attribute Activty; did you mean "Activity"?`},
		{`Memory >= "512"`, ": Memory is not a string, so write 512 without quotes"},
		{`Fast == "true"`, ": Fast is not a string, so write true without quotes"},
		{"Rack == 7", `: Rack is a string, so write "7" in double quotes`},
		{`State =?= "claimed"`, `: =?= tells upper case from lower; write "Claimed", or use ==`},
		{"Memory is 512.0", ": =?= tells 512.0 from 512; use =="},
		{"Rack != undefined", ": != with undefined is never true; write `Rack =?= undefined` or `Rack =!= undefined`"},
		{`Tags == "a"`, ": Tags is a list; write `member(\"a\", Tags)`"},
		{`regex("a", Machine)`, `: there is no function "regex"; did you mean "regexp"?`},
		{`regexp("^x", Kind)`, `: Kind is "cpu" or "gpu-large"`},

		{
			strings.Repeat("true && ", 70) + "Fast && !Fast",
			"no node that passes the first 71 clauses also passes `!Fast`",
		},
	} {
		checkWhy(t, parse(t, c.source), nodes, c.want)
	}
	checkWhy(t, parse(t, "true"), nil, "there are no nodes")
}

func TestWhyNoneShowsFewOfManyValues(t *testing.T) {
	var nodes []Ad
	for i := range 9 {
		nodes = append(nodes, adOf(t, fmt.Sprintf(`Name="n%d"`, i)))
	}
	checkWhy(t, parse(t, `Name == "other"`), nodes, `: Name is "n0", "n1", "n2", "n3", "n4" or another value`)
}
