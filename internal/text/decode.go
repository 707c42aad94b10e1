package text

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Decode turns a text file, as editors and spreadsheets save it, into lines that end in "\n". Bytes that are not
// in a marked Unicode encoding stay as they are.
func Decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("it is a spreadsheet or an archive, not text: save it as CSV")
	}
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return nil, errors.New("it is compressed: unpack it first")
	}
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return nil, err
		}
	}
	// Joined files have a mark at the start of each.
	const mark = "\uFEFF"
	data = bytes.TrimSuffix(bytes.TrimPrefix(data, []byte(mark)), []byte("\x1a"))
	for _, change := range [][2]string{{"\n" + mark, "\n"}, {"\r\r\n", "\n"}, {"\r\n", "\n"}} {
		if bytes.Contains(data, []byte(change[0])) {
			data = bytes.ReplaceAll(data, []byte(change[0]), []byte(change[1]))
		}
	}
	if !bytes.Contains(bytes.TrimSuffix(data, []byte("\n")), []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return bytes.TrimSuffix(data, []byte("\r")), nil
}

func wideEncoding(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case len(data)%2 != 0:
		return nil
	// With no mark, UTF-16 shows by its line ends.
	case bytes.Contains(data, []byte("\n\x00")) && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.Contains(data, []byte("\x00\n")) && data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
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
		if number++; !utf8.Valid(line) {
			return &LineError{file, number, errors.New("the text is not UTF-8: save the file as UTF-8")}
		}
	}
	return nil
}
