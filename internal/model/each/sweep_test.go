package each

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAnAxisKeepsItsValuesAsWritten(t *testing.T) {
	for list, want := range map[string][]string{
		"0.10, 1e-3,-1,2024-01-05,a-b,0.1-0.5": {"0.10", "1e-3", "-1", "2024-01-05", "a-b", "0.1-0.5"},
		"1-3,10-21:5":                          {"1", "2", "3", "10", "15", "20"},
		"008-010":                              {"008", "009", "010"},
		"-2-1":                                 {"-2", "-1", "0", "1"},
		`"64,64", "1-5","","5"" disk",a"b,x=y`: {"64,64", "1-5", "", `5" disk`, `a"b`, "x=y"},
		"\xff,\" a\nb\"":                       {"\xff", " a\nb"},
	} {
		for _, s := range []string{"x=" + list, FormatAxis("x", want)} {
			if got, err := ParseAxis(s); err != nil || !slices.Equal(got.Values, want) {
				t.Errorf("%s: got %q and %v", s, got.Values, err)
			}
		}
	}
}

func TestADoubtfulAxisIsRefused(t *testing.T) {
	for s, want := range map[string]string{
		"x": "NAME=VALUE", "=1": "cannot name", "1x=1": "cannot name", "x=": "no values", "x=a,": "is empty",
		"x=a,,b": "is empty", "x=1-5,3": `"3" is there twice`, "x=2024-01": "backwards", "x=1-5:0": "step of 0",
		"x=1-010": "padded", "x=0-1:0.1": "is no range", `x="a`: "quotes", `x="a"b`: "quotes",
		"x=1-9999999999": "use --array", "x=1-99999999999999999999": "too large",
	} {
		if _, err := ParseAxis(s); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", s, err, want)
		}
	}
}

func TestCommandsAreReadAsPeopleSaveThem(t *testing.T) {
	const file = "\uFEFF#!/bin/sh\r\n\r\n  echo a  \r\n\t# it's off \\\r\necho b \\\r\n  c\r\necho d # in c:\\\r\n" +
		"echo '#' \\\\\r\nfind . -exec ls {} + >{index}.txt\r\ncd d && ls"
	want := []string{
		"echo a", "echo b \\\n  c", `echo d # in c:\`, `echo '#' \\`,
		`find . -exec ls {} + >"${MUSTER_INDEX}".txt`, "cd d && ls",
	}
	got, err := ReadCommands("f", []byte(file), nil)
	commands := unpack(got.Items).Values
	if err != nil || !slices.Equal(commands, want) || !slices.Equal(got.Lines, []int{3, 5, 7, 8, 9, 10}) {
		t.Errorf("got %q at %v, and %v", commands, got.Lines, err)
	}
}

func TestLinesThatAreNoCommandsAreRefused(t *testing.T) {
	for file, want := range map[string]string{
		"# none\n\n":                       "f: there are no commands",
		"a\nb \\":                          `f:2: the line ends in \`,
		"a \\\n\nb":                        `f:1: the line ends in \`,
		"a \\\n  # --off \\\n  --on":       `f:1: the line ends in \`,
		"a \\ \nb":                         "f:1: a space follows",
		"a\nfor x in 1 2; do\nrm $x\ndone": "f:2: \"for x in 1 2; do\" is not a whole command",
		"a &&\nb":                          "not a whole command",
		"echo 'a\nb'":                      "not a whole command",
		"cat <<END\na\nEND":                "not a whole command",
		"cd out\nrm *":                     "would not reach",
		"export A=1\na":                    "would not reach",
		"A=1\na":                           "would not reach",
		"echo {idx}":                       "did you mean {index}",
		"echo {rank}":                      "$RANK",
		"rm\u00a0a":                        "no-break space",
		"a\x00":                            "not plain text",
	} {
		if _, err := ReadCommands("f", []byte(file), []string{"rank"}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestAListedCommandMayHaveSeveralLines(t *testing.T) {
	want := []string{"cat <<END\na\nEND", "cd d\nls '\u00a0'"}
	if got, err := Commands(want, nil); err != nil || !slices.Equal(unpack(got.Items).Values, want) {
		t.Errorf("got %q and %v", unpack(got.Items).Values, err)
	}
}
