package each

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func ignore(string) {}

func utf16(s string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(s)
	return encoded
}

func savedForms(clean string) map[string]string {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean": clean, "BOM": "\uFEFF" + clean, "CRLF": windows, "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 LE": utf16(windows, unicode.LittleEndian, unicode.UseBOM), "UTF-16 BE": utf16(clean, unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with no mark": utf16(clean, unicode.LittleEndian, unicode.IgnoreBOM),
		"no last line end":    strings.TrimSuffix(clean, "\n"), "blank lines": "\n" + strings.ReplaceAll(clean, "\n", "\n \n"),
	}
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for name, data := range savedForms("a b \n# Zoë\n") {
		items, err := Read("f", []byte(data), "lines", nil, ignore)
		if difference := cmp.Diff([]string{"a b ", "# Zoë"}, items.Values); difference != "" || err != nil {
			t.Errorf("%s: %v %s", name, err, difference)
		}
	}
	if items, _ := Read("f", []byte("a\nb\x00 \x00"), "nul", nil, ignore); !cmp.Equal(items.Values, []string{"a\nb", " "}) {
		t.Errorf("got %q", items.Values)
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	const rows = "Zoë,\"1,5\"\n007,\n"
	forms := savedForms("sample,depth\n" + rows)
	for name, data := range map[string]string{
		"semicolons": "sample;depth\nZoë;1,5\n007;\n", "tabs": "sample\tdepth\nZoë\t1,5\n007\t\n", "sep line": "sep=;\nsample;depth\nZoë;1,5\n007;\n",
		"title": "Run 7\n\nsample,depth\n" + rows, "padded title": "Run 7,\n,\nsample,depth\n" + rows,
		"header's case": "Sample ,DEPTH\n" + rows, "spaces": "sample, depth\nZoë, \"1,5\"\n007 , \n",
		"empty rows": "sample,depth\n,\n" + rows + ",\n", "empty columns": ",sample,depth,\n,Zoë,\"1,5\",\n,007,,\n",
	} {
		forms[name] = data
	}
	for name, data := range forms {
		for _, mentioned := range [][]string{{"sample", "depth"}, {""}} {
			items, err := Read("f", []byte(data), "csv", mentioned, ignore)
			want := Items{Values: []string{`Zoë,"1,5"`, "007,"}, Columns: items.Columns, Rows: [][]string{{"Zoë", "1,5"}, {"007", ""}}}
			if difference := cmp.Diff(want, items); difference != "" || err != nil {
				t.Errorf("%s, for %q: %v %s", name, mentioned, err, difference)
			}
		}
	}
}

func TestCellsStayAsWritten(t *testing.T) {
	for _, test := range []struct {
		format, data string
		want         []string
	}{
		{"csv", "a,b\n x ,\"two\nlines\"\n", []string{" x ", "two\nlines"}},
		{"csv", "Exported by me, today\na\nx\n", []string{"x"}},
		{"tsv", "a\tb\n5\" disk\t\"x\" y\n", []string{`5" disk`, `"x" y`}},
		{"jsonl", `{"a": 12345678901234567890, "b": "x\ty", "c": null, "d": {"k": [1, 2]}}`, []string{"12345678901234567890", "x\ty", "", `{"k":[1,2]}`}},
	} {
		items, err := Read("f", []byte(test.data), test.format, []string{"a"}, ignore)
		if difference := cmp.Diff([][]string{test.want}, items.Rows); difference != "" || err != nil {
			t.Errorf("%q: %v %s", test.data, err, difference)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for _, test := range []struct{ format, data, want string }{
		{"csv", "title\n\na,b\n1,2\n3\n", "f:5: the row has 1 cell, but the header on line 3 has 2"},
		{"csv", "a,b\n1,\"2\n3,4\n", "f:2: extraneous or missing \""},
		{"csv", "a,b\n1,Zo\xeb\n", "f:2: the text is not UTF-8"},
		{"csv", "a,A\n1,2\n", `f:1: there are two columns named "A"`},
		{"csv", "a,b\n1,2\na,b\n", "f:3: the header appears again"},
		{"csv", "a,b\n", "f: there are no items"},
		{"csv", "PK\x03\x04", "save it as CSV"},
		{"lines", "x\na\x00b\x00\n", "f:2: it holds a NUL byte"},
		{"lines", strings.Repeat("x", 200_000), "f:1: "},
		{"jsonl", "{\"a\": 1}\n{\"b\": 2}\n", `f:2: the object has no "a"`},
		{"jsonl", "[\n{\"a\": 1}\n]\n", "f:1: each line must be one whole JSON object"},
		{"jsonl", "{\"a\": \"\\u0000\"}\n", "f:1: "},
	} {
		if _, err := Read("f", []byte(test.data), test.format, []string{"a"}, ignore); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.40q: got %v, want %q", test.data, err, test.want)
		}
	}
}

func TestARowOfTotalsGetsAWarning(t *testing.T) {
	var warnings []string
	_, err := Read("f", []byte("a,b,c\n1,2,\nTotal,,\n,,9\n"), "csv", []string{"a", "b"}, func(s string) { warnings = append(warnings, s) })
	if difference := cmp.Diff([]string{"f:3: {b} is empty; the row still becomes a task"}, warnings); difference != "" || err != nil {
		t.Error(err, difference)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("t\n a, \"b\"\n1, 2\n"))
	f.Add([]byte("{\"a\": 1}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range Formats {
			items, err := Read("f", data, format, []string{"a"}, ignore)
			for _, row := range items.Rows {
				if err == nil && len(row) != len(items.Columns) {
					t.Fatalf("%s: the row %q does not fit %q", format, row, items.Columns)
				}
			}
		}
	})
}
