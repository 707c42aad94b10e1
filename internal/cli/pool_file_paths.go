package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster-hpc/muster/internal/base/text"
)

// scriptReaders take a script as their first argument.
var scriptReaders = strings.Fields(". source sh bash python python3 perl")

// A pathUse is the place of a word in its command.
type pathUse int

const (
	asProgram pathUse = iota
	asScript
	asArgument
)

// anchorPaths makes the relative paths in shell text absolute, from a folder, since the text runs on a node and in
// another folder. It stops at a cd.
func anchorPaths(source, folder string) (string, error) {
	tree, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		// The shell has the last word on its own syntax.
		return source, nil
	}
	var anchored strings.Builder
	var done uint
	for _, word := range wordsBeforeCd(tree) {
		path, err := anchorPath(plainText(word.Word), word.use, folder)
		if err != nil {
			return "", err
		}
		if path != "" {
			anchored.WriteString(source[done:word.Pos().Offset()] + text.ShellJoin(path))
			done = word.End().Offset()
		}
	}
	return anchored.String() + source[done:], nil
}

type usedWord struct {
	*syntax.Word
	use pathUse
}

// wordsBeforeCd lists the words of commands and tests, in the order of the text.
func wordsBeforeCd(tree *syntax.File) (words []usedWord) {
	hasMoved := false
	syntax.Walk(tree, func(node syntax.Node) bool {
		if hasMoved {
			return false
		}
		switch node := node.(type) {
		case *syntax.UnaryTest:
			if word, isWord := node.X.(*syntax.Word); isWord {
				words = append(words, usedWord{word, asArgument})
			}
		case *syntax.CallExpr:
			for i, word := range node.Args {
				words = append(words, usedWord{word, useOf(node.Args[0].Lit(), i)})
			}
			hasMoved = len(node.Args) > 0 && slices.Contains([]string{"cd", "pushd"}, node.Args[0].Lit())
		}
		return true
	})
	slices.SortFunc(words, func(a, b usedWord) int { return cmp.Compare(a.Pos().Offset(), b.Pos().Offset()) })
	return words
}

func useOf(program string, position int) pathUse {
	switch {
	case position == 0:
		return asProgram
	case position == 1 && slices.Contains(scriptReaders, program):
		return asScript
	}
	return asArgument
}

// plainText returns a word without its quotes, or "" if the shell would expand it.
func plainText(word *syntax.Word) string {
	parts := word.Parts
	if quoted, isQuoted := parts[0].(*syntax.DblQuoted); isQuoted && len(parts) == 1 {
		parts = quoted.Parts
	}
	if len(parts) != 1 {
		return ""
	}
	switch part := parts[0].(type) {
	case *syntax.SglQuoted:
		return part.Value
	case *syntax.Lit:
		if !strings.ContainsAny(part.Value, `~*?[{\`) {
			return part.Value
		}
	}
	return ""
}

// anchorPath returns "" for a word that is to stay as it is.
func anchorPath(word string, use pathUse, folder string) (string, error) {
	if word == "" || word[0] == '/' || word[0] == '-' {
		return "", nil
	}
	path := filepath.Join(folder, word)
	info, err := os.Stat(path)
	if use == asArgument {
		isExplicit := strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")
		if isExplicit && err == nil {
			return path, nil
		}
		return "", nil
	}
	// The shell looks for a bare name on its PATH, as for `module` and `source activate`.
	isBare := !strings.Contains(word, "/")
	isFile := err == nil && info.Mode().IsRegular()
	isCommandName := use == asProgram && !strings.Contains(word, ".")
	switch {
	case isBare && (!isFile || isCommandName):
		return "", nil
	case !isFile:
		return "", fmt.Errorf("there is no script %s: for one that only the nodes have, write an absolute path", path)
	case use == asProgram && info.Mode()&0o111 == 0:
		return "", fmt.Errorf("%s is not executable: write `source %s`", path, text.ShellJoin(word))
	}
	return path, nil
}
