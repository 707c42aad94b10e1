package classad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

var now = time.Unix(1_700_000_000, 0)

// adOf takes NAME=EXPRESSION pairs, parted by semicolons.
func adOf(t testing.TB, pairs string) (ad Ad) {
	for pair := range strings.SplitSeq(pairs, ";") {
		name, source, _ := strings.Cut(strings.TrimSpace(pair), "=")
		ad.Set(name, parse(t, source).Eval(Ad{}, now))
	}
	return ad
}

func parse(t testing.TB, source string) *Expr {
	t.Helper()
	expr, err := Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return expr
}

// recordedValues returns the ad that the file's heading describes, and its rows.
func recordedValues(t testing.TB) (Ad, [][2]string) {
	data, err := os.ReadFile("testdata/classad-values.tsv")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	_, pairs, _ := strings.Cut(lines[0], "on the ad: ")
	var rows [][2]string
	for _, line := range lines[1:] {
		source, value, _ := strings.Cut(line, "\t")
		rows = append(rows, [2]string{source, value})
	}
	return adOf(t, pairs), rows
}

func checkValues(t *testing.T, ad Ad, rows [][2]string) {
	t.Helper()
	for _, row := range rows {
		if got := parse(t, row[0]).Eval(ad, now).String(); got != row[1] {
			t.Errorf("%s is %s, want %s", brief(row[0]), brief(got), row[1])
		}
	}
}

func TestValuesRecordedFromHTCondor(t *testing.T) {
	ad, rows := recordedValues(t)
	checkValues(t, ad, rows)
}

func TestPublishedConstraintsParse(t *testing.T) {
	data, err := os.ReadFile("../../../../shared/data/classad-constraints.txt")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the published constraints are not beside this checkout")
	}
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if err := parse(t, line).Check(); err != nil {
			t.Error(err)
		}
	}
}

func TestSyntaxAndPrinting(t *testing.T) {
	checkValues(t, adOf(t, `Rack=7; my-name="x"`), [][2]string{
		{"time() + CurrentTime", "3400000000"},
		{"Rack ?: 5 + 1", "8"},
		{"Rack ? : 5 + 1", "7"},
		{"max({1, 0.5})", "1.0"},
		{"5 -3 - -3", "5"},
		{"-9223372036854775808", "-9223372036854775808"},
		{"1 /* one */ + 2 // two\n + 3", "6"},
		{"'my-name'", `"x"`},
		{`size("a\\b\"c")`, "6"},
		{`"C:\"`, `"C:\"`},
		{`{Rack + 1, "a", 2.5, {},}`, `{ 8,"a",2.5,{  } }`},
		{"{1e15, 1e16, 0.00001}", "{ 1000000000000000.0,1E+16,1E-05 }"},
		{"{1.0 / 3, -1.0 / 0}", `{ 0.3333333333333333,real("-INF") }`},
		{"string(0.75)", `"7.500000000000000E-01"`},
		{"substr(1)", "error"},
	})
}

func TestWhereHTCondorIsNotFollowed(t *testing.T) {
	checkValues(t, Ad{}, [][2]string{
		{"pow(-2, 3)", "-8"},
		{`stringListMax("-1,-2")`, "-1"},
		{"-8 >>> 0", "-8"},
		{`substr("abc", 4294967297)`, `""`},
		{"{1}[4294967296]", "error"},
		{`replaceAll("x*", "abc", "-")`, `"-a-b-c-"`},
		{`size(regexps("^.", "é", "\0"))`, "2"},
		{"X ?: !true", "false"},
	})
}

func TestMatches(t *testing.T) {
	ad := adOf(t, `Rack=7; Site="a"`)
	for source, want := range map[string]bool{
		"true": true, "Rack": true, "0.5": true, "TARGET.Rack == MY.Rack": true,
		"0": false, "Site": false, "X": false, "error": false, "{1}": false,
	} {
		if parse(t, source).Matches(ad, now) != want {
			t.Errorf("%s: want %v", source, want)
		}
	}
}

func TestSetReplacesWhateverTheCase(t *testing.T) {
	checkValues(t, adOf(t, "Rack=1; RACK=2; CurrentTime=5"), [][2]string{{"rack", "2"}, {"CurrentTime", "5"}})
}

func TestLiteral(t *testing.T) {
	for text, want := range map[string]string{
		"7": "7", "-7": "-7", "2.50": "2.5", "1e3": "1000.0", "TRUE": "true", "false": "false",
	} {
		if got := Literal(text).String(); got != want {
			t.Errorf("%q reads as %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		"", "-", "007", "1.2.3", "4G", " 7", "0x10", "inf", "nan", "1e999", "99999999999999999999", "undefined", "1+1",
	} {
		if got := Literal(text); !identical(got, String(text)) {
			t.Errorf("%q reads as %s", text, got)
		}
	}
}

func TestGrowthIsBounded(t *testing.T) {
	var ad Ad
	ad.Set("Big", String(strings.Repeat("a,", 1<<19)))
	nest := func(format string) string {
		source := `"aaaa"`
		for range 40 {
			source = fmt.Sprintf(format, source)
		}
		return source
	}
	many := strings.Repeat("Big,", 10_000)
	checkValues(t, ad, [][2]string{
		{"size(Big)", "1048576"},
		{nest(`replaceAll("a+", %s, "\0\0\0\0")`), "error"},
		{nest(`string({%s})`), "error"},
		{"strcat(" + many + ")", "error"},
		{"{" + many + "}", "error"},
		{"join(Big, split(substr(Big, 0, 9999)))", "error"},
		{"isError(split(Big))", "error"},
		{`regexp(Big, "a")`, "error"},
	})
}

func TestSlowPatternIsCutOff(t *testing.T) {
	t.Parallel()
	ad := adOf(t, `Name="`+strings.Repeat("a", 60)+`!"`)
	expr := parse(t, `regexp("^(?:(a|aa)+\1?)+$", Name) =!= true`)
	if expr.TimedOut() {
		t.Error("timed out before any match")
	}
	start := time.Now()
	for range 10_000 {
		if expr.Matches(ad, now) {
			t.Fatal("a match that was cut off selected the ad")
		}
	}
	if took := time.Since(start); !expr.TimedOut() || took > time.Minute {
		t.Errorf("timed out: %v, after %v", expr.TimedOut(), took)
	}
	checkWhy(t, expr, []Ad{ad}, ": the regular expression takes more than 100ms to match")
}

func TestConcurrentUse(t *testing.T) {
	expr := parse(t, `regexp(strcat("^", Name, "$"), Name) && regexp("^n", Name)`)
	var group sync.WaitGroup
	for i := range 8 {
		ad := adOf(t, fmt.Sprintf(`Name="n%d"`, i))
		group.Go(func() {
			for range 500 {
				if !expr.Matches(ad, now) {
					t.Errorf("n%d does not match itself", i)
					return
				}
			}
		})
	}
	group.Wait()
}

func BenchmarkMatches(b *testing.B) {
	ad, _ := recordedValues(b)
	for name, source := range map[string]string{
		"comparisons": `Site == "lab_a" && Rack > 5 && Load < 1`,
		"list":        `stringListMember("ib", Tags)`,
		"regexp":      `regexp("^(?!gpu)node\d+", Box)`,
	} {
		expr := parse(b, source)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				expr.Matches(ad, now)
			}
		})
	}
}
