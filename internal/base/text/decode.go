package text

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText means that a file has control characters that no editor writes.
var ErrNotText = errors.New("it is not plain text: unpack it if it is compressed, or save it as UTF-8 text or CSV")

// tidyLines also drops the byte-order marks that joined files have where each began.
var tidyLines = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

// Decode turns a text file into lines that end in "\n". With no byte-order mark, its bytes stay as they are.
func Decode(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.ContainsAny(data, "\x00\x1a") {
		return nil, ErrNotText
	}
	return []byte(tidyLines.Replace(string(data))), nil
}

// LineError is a fault at a line of a file. Line 0 stands for the whole file.
type LineError struct {
	File string
	Line int
	Err  error
}

func (e *LineError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *LineError) Unwrap() error { return e.Err }

// CheckUTF8 refuses a file in a legacy encoding, which cannot be told from the others.
func CheckUTF8(file string, data []byte) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return &LineError{file, number, errors.New("the text is not UTF-8: save the file as UTF-8")}
		}
	}
	return nil
}
