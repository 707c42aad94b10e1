package each

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// unpacked is Items in a form that is easy to compare.
type unpacked struct {
	Values, Columns []string
	Rows            [][]string
	Lines           []int
}

func unpack(items *pb.Items) unpacked {
	plain := unpacked{Columns: items.GetColumns()}
	for number := range items.GetRows() {
		row := text.Strings(spec.Row(items, number))
		plain.Values = append(plain.Values, row[0])
		if len(plain.Columns) > 0 {
			plain.Rows = append(plain.Rows, row[1:])
		}
	}
	return plain
}

func read(file, data, format string, mentioned ...string) (unpacked, error) {
	chosen, err := ParseFormat(format)
	if format != "" && err != nil {
		return unpacked{}, err
	}
	items, err := Read(file, []byte(data), chosen, mentioned)
	plain := unpack(items.Items)
	plain.Lines = items.Lines
	return plain, err
}

func utf16(s string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(s)
	return encoded
}

func savedForms(clean string) map[string]string {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean":            clean,
		"BOM":              "\uFEFF" + clean,
		"CRLF":             windows,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 LE":        utf16(windows, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":        utf16(clean, unicode.BigEndian, unicode.UseBOM),
		"no last line end": strings.TrimSuffix(clean, "\n"),
		"blank lines":      "\n" + strings.ReplaceAll(clean, "\n", "\n \n"),
	}
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for name, data := range savedForms("a b \n# Zoë\n") {
		items, err := read("f", data, "lines,no-comments,no-trim")
		if difference := cmp.Diff([]string{"a b ", "# Zoë"}, items.Values); difference != "" || err != nil {
			t.Errorf("%s: %v %s", name, err, difference)
		}
	}
	if items, _ := read("f", "a\nb\x00 \x00", "nul"); !cmp.Equal(items.Values, []string{"a\nb", " "}) {
		t.Errorf("got %q", items.Values)
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	const rows = "Zoë,\"1,5\"\n007,\n"
	forms := savedForms("sample,depth\n" + rows)
	maps.Copy(forms, map[string]string{
		"semicolons":    "sample;depth\nZoë;1,5\n007;\n",
		"tabs":          "sample\tdepth\nZoë\t1,5\n007\t\n",
		"sep line":      "sep=;\nsample;depth\nZoë;1,5\n007;\n",
		"title":         "Run 7\n\nsample,depth\n" + rows,
		"padded title":  "Run 7,\n,\nsample,depth\n" + rows,
		"header's case": "Sample ,DEPTH\n" + rows,
		"spaces":        "sample, depth\nZoë, \"1,5\"\n007 , \n",
		"empty rows":    "sample,depth\n,\n" + rows + ",\n",
		"empty columns": ",sample,depth,\n,Zoë,\"1,5\",\n,007,,\n",
	})
	for name, data := range forms {
		for _, mentioned := range [][]string{{"sample", "depth"}, {""}} {
			items, err := read("f", data, "csv", mentioned...)
			want := unpacked{
				Values:  []string{`Zoë,"1,5"`, "007,"},
				Rows:    [][]string{{"Zoë", "1,5"}, {"007", ""}},
				Columns: items.Columns,
				Lines:   items.Lines,
			}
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
		{"csv,no-trim", "a,b\n x ,\"two\nlines\"\n", []string{" x ", "two\nlines"}},
		{"csv", "Exported by me, today\na\nx\n", []string{"x"}},
		{"tsv", "a\tb\n5\" disk\t\"x\" y\n", []string{`5" disk`, `"x" y`}},
		{
			"jsonl", `{"a": 12345678901234567890, "b": "x\ty", "c": null, "d": {"k": [1, 2]}}`,
			[]string{"12345678901234567890", "x\ty", "", `{"k":[1,2]}`},
		},
	} {
		items, err := read("f", test.data, test.format, "a")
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
		{"csv", "a,b\n1,2\na,b\n", "f:3: the header appears again"},
		{"csv", "a,b\n", "f: there are no items"},
		{"csv", "PK\x03\x04\x14\x00", "save it as UTF-8 text or CSV"},
		{"csv", utf16("a,b\n1,2\n", unicode.LittleEndian, unicode.IgnoreBOM), "it is not plain text"},
		{"csv", "a\n1\n\uFEFFa\n2\n", "f:3: the header appears again"},
		{"csv", "a,b\n1,2\nB,A\n4,3\n", "f:3: the header appears again"},
		{"lines", "x\na\x00b\x00\n", "add --each-format nul"},
		{"lines", strings.Repeat("x", 200_000), "f:1: "},
		{"jsonl", "{\"a\": 1}\n{\"a\": 2, \"a\": 3}\n", `f:2: two keys are both read as "a"`},
		{"jsonl", "{\"a\": 1}\n{\"a\": \n", "f:2: the JSON is not valid"},
		{"json", "[\n1,\n2,\n]\n", "f:4: the JSON is not valid"},
		{"json", "[\n{\"a\": 1},\n2\n]\n", "f:3: either all items are objects"},
		{"jsonl", "{\"a\": \"\\u0000\"}\n", "f:1: "},
	} {
		if _, err := read("f", test.data, test.format, "a"); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.40q: got %v, want %q", test.data, err, test.want)
		}
	}
}

// These are Illumina's sample sheets, of versions 1 and 2.
const sheet1 = "[Header],,\nDate,2026-01-05,\n[Reads],,\n151,,\n[Data],,\nSample_ID,Lane,index\ns1,1,A\n,,\n"

const sheet2 = "[Header]\nFileFormatVersion,2\n\n[BCLConvert_Settings]\nSoftwareVersion,4.1\n\n" +
	"[BCLConvert_Data]\nLane,Sample_ID,Index,Index2\n1,s1,ACGT,TT\n2,s1,ACGT\n\n" +
	"[Cloud_Data]\nSample_ID,ProjectName\ns1,p\n[Other_Data]\nSample_ID,ProjectName\ns9,q\n"

func TestFilesWithOneReading(t *testing.T) {
	for _, test := range []struct {
		file, data, column string
		want               []string
		lines              []int
	}{
		{"f.csv", sheet1, "sample_id", []string{"s1,1,A"}, []int{7}},
		{"f.csv", sheet2, "sample_id", []string{"1,s1,ACGT,TT", "2,s1,ACGT,"}, []int{9, 10}},
		{
			"f.tsv", "##version 4\n#id\tn\na\t1\n# the rest came later, by post\nb\t2\n", "id",
			[]string{"a,1", "b,2"}, []int{3, 5},
		},
		{"f.csv", "# id,n\nid,n\n\"#1\",\"x\n#y\"\n", "id", []string{"#1,\"x\n#y\""}, []int{3}},
		{"f.tsv", "\"id\"\t\"n\"\n\"a\"\t1\n", "id", []string{"a,1"}, []int{2}},
		{"f.tsv", "id\tnote\n1\t\"two\nlines\"\n", "id", []string{"1,\"two\nlines\""}, []int{2}},
		{"f.csv", "name,depth\na,10\nb,2.5\n", "", []string{"a,10", "b,2.5"}, []int{2, 3}},
		{
			"f.json", "[\n  {\n    \"id\": \"a\"\n  },\n  {\"id\": null}\n]\n", "id",
			[]string{`{"id":"a"}`, `{"id":null}`}, []int{2, 5},
		},
		{"f.csv", "id\na\n\"\"\n\nb\n", "id", []string{"a", "", "b"}, []int{2, 3, 5}},
		{"f.json", `["a b", 1.50]`, "", []string{"a b", "1.50"}, []int{1, 1}},
		{"f.json", "{\"id\": 1}\n{\"id\": 2}\n", "id", []string{`{"id":1}`, `{"id":2}`}, []int{1, 2}},
	} {
		items, err := read(test.file, test.data, "", test.column)
		difference := cmp.Diff([]any{test.want, test.lines}, []any{items.Values, items.Lines})
		if difference != "" || err != nil {
			t.Errorf("%q: %v %s", test.data, err, difference)
		}
	}
}

// The refusal names each choice, and each gives its reading.
func TestFilesWithTwoReadings(t *testing.T) {
	for _, test := range []struct {
		file, data, column, line string
		readings                 map[string][]string
	}{
		{"f.tsv", "id\tnote\n1\t\"fresh\n2\t5 cm\"\n", "id", ":2:", map[string][]string{
			"tsv,quotes": {"1,\"fresh\n2\t5 cm\""}, "tsv,no-quotes": {`1,"""fresh"`, `2,"5 cm"""`},
		}},
		{"f.csv", "id,note\n1,\"fresh\n2,5 cm\"\n", "id", ":2:", map[string][]string{
			"csv,quotes": {"1,\"fresh\n2,5 cm\""}, "csv,no-quotes": {`1,"""fresh"`, `2,"5 cm"""`},
		}},
		{"f.tsv", "word\n\"so\"\n", "word", ":2:", map[string][]string{"tsv,quotes": {"so"}, "tsv,no-quotes": {`"so"`}}},
		{"f.csv", "id,n\na,1\n#b,2\n", "n", ":3:", map[string][]string{
			"csv,comments": {"a,1"}, "csv,no-comments": {"a,1", "#b,2"},
		}},
		{"f", "a\n#b\n", "", ":2:", map[string][]string{"lines,comments": {"a"}, "lines,no-comments": {"a", "#b"}}},
		{"f.csv", "a,x\nb,y\n", "", ":1:", map[string][]string{"csv": {"b,y"}, "lines": {"a,x", "b,y"}}},
		{"f", "[\n\"a\"\n]\n", "", "f:", map[string][]string{"json": {"a"}, "lines": {"[", `"a"`, "]"}}},
		{"f.json", `{"samples": ["a", "b"]}`, "", ":1:", map[string][]string{"json": {`{"samples":["a","b"]}`}}},
		{"f.csv", sheet2, "projectname", ":16:", map[string][]string{"csv,section=Cloud_Data": {"s1,p"}}},
		{"f", "a\nb \n", "", ":2:", map[string][]string{"lines,trim": {"a", "b"}, "lines,no-trim": {"a", "b "}}},
		{"f.csv", "id,n\na,1 \nb\u00a0,2\n", "id", ":3:", map[string][]string{
			"csv,trim": {"a,1", "b,2"}, "csv,no-trim": {"a,1 ", "b\u00a0,2"},
		}},
		{"f.csv", "id,n\na,1\nTotal,1\n", "id", ":3:", map[string][]string{
			"csv,footer": {"a,1"}, "csv,no-footer": {"a,1", "Total,1"},
		}},
		{"f.csv", "a,1\nid,n\nb,2\n", "id", ":1:", nil},
		{"f.csv", "a\nid\nb\n", "id", ":1:", nil},
	} {
		_, refusal := read(test.file, test.data, "", test.column)
		if refusal == nil || !strings.Contains(refusal.Error(), test.line) {
			t.Errorf("%q: got %v", test.data, refusal)
			continue
		}
		for format, want := range test.readings {
			if !strings.Contains(refusal.Error(), format) {
				t.Errorf("%q: the refusal does not name %s: %v", test.data, format, refusal)
			}
			items, err := read(test.file, test.data, format, test.column)
			if difference := cmp.Diff(want, items.Values); difference != "" || err != nil {
				t.Errorf("%q as %s: %v %s", test.data, format, err, difference)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("t\n a, \"b\"\n1, 2\n"))
	f.Add([]byte("{\"a\": 1}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range Kinds {
			items, err := Read("f", data, Format{kind: format}, []string{"a"})
			if err != nil {
				continue
			}
			task := &pb.Template{Command: [][]byte{[]byte("true")}, Needs: &pb.Resources{MilliCpus: 1000}}
			job := &pb.JobSpec{Directory: []byte("/"), Groups: []*pb.Group{{Template: task, Items: items.Items}}}
			if err := spec.Check(job); err != nil {
				t.Fatalf("%s: %v", format, err)
			}
		}
	})
}
