package slurm

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// cleanScript undoes what an editor on Windows does. Otherwise the bytes stay: a "\r" may be there on purpose.
func cleanScript(content []byte) (_ []byte, err error) {
	first, _, _ := bytes.Cut(content, []byte("\n"))
	if !bytes.HasPrefix(first, []byte("#!")) || bytes.Contains(first, []byte("\r")) || bytes.IndexByte(content, 0) >= 0 {
		if content, err = text.Decode(content); err != nil {
			return nil, errors.New("it is not a text file: to run a program, use --wrap")
		}
	}
	switch {
	case len(bytes.TrimSpace(content)) == 0:
		return nil, errors.New("the batch script is empty")
	case !bytes.HasPrefix(content, []byte("#!")):
		return nil, errors.New("a batch script's first line must name its interpreter, such as #!/bin/bash")
	case len(content) > spec.MaxScriptBytes:
		return nil, fmt.Errorf("a batch script may have at most %d KiB: move its data to a file", spec.MaxScriptBytes>>10)
	}
	return content, nil
}

// readDirectives reads the #SBATCH lines that come before the first command.
func readDirectives(name string, content []byte, ignoresOthers bool) (*arguments, error) {
	all := &arguments{values: map[string][]string{}}
	var foreign error
	number := 0
	for line := range strings.Lines(string(content)) {
		number++
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			break
		}
		if (strings.HasPrefix(line, "#PBS ") || strings.HasPrefix(line, "#BSUB ")) && foreign == nil {
			fault := errors.New("only #SBATCH lines are read: rewrite this one, or add --ignore-pbs")
			foreign = &text.LineError{File: name, Line: number, Err: fault}
		}
		rest, isDirective := strings.CutPrefix(line, "#SBATCH")
		if !isDirective {
			continue
		}
		given, err := readDirective(rest)
		if err != nil {
			return nil, &text.LineError{File: name, Line: number, Err: err}
		}
		sbatchGrammar.override(all, given)
	}
	// A script with lines for several systems says the same to each.
	if foreign != nil && len(all.values) == 0 && !ignoresOthers {
		return nil, foreign
	}
	return all, nil
}

func readDirective(line string) (*arguments, error) {
	words, err := splitDirective(line)
	if err != nil {
		return nil, err
	}
	given, err := sbatchGrammar.parse(words)
	switch {
	case err != nil:
		return nil, err
	case len(given.words) == 0:
		return given, nil
	case given.words[0] == "hetjob" || given.words[0] == "packjob":
		return nil, refused(given.words[0])
	}
	return nil, fmt.Errorf("%+q is no option", given.words[0])
}

// splitDirective knows quotes, backslashes and comments. Unlike a shell it expands nothing.
func splitDirective(line string) (words []string, _ error) {
	var word []byte
	var quote byte
	isInWord := false
	for i := 0; i < len(line) && (quote != 0 || line[i] != '#'); i++ {
		switch c := line[i]; {
		case c == '\\' && i+1 < len(line):
			i++
			word, isInWord = append(word, line[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, isInWord = c, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, isInWord = append(word, c), true
		case isInWord:
			words = append(words, string(word))
			word, isInWord = nil, false
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is not closed", quote)
	}
	if isInWord {
		words = append(words, string(word))
	}
	return words, nil
}
