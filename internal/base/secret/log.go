package secret

import (
	"io"
	"log/slog"
)

// Writer masks each write by itself, so it suits a logger, which writes whole lines.
type Writer struct{ To io.Writer }

func (w Writer) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.To, Mask(string(line)))
	return len(line), err
}

// NewLogger returns a logger that writes masked lines of text.
func NewLogger(to io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(Writer{to}, &slog.HandlerOptions{ReplaceAttr: maskAttr}))
}

// maskAttr masks a value before the handler escapes its quotes, which would hide a quoted secret from the rules.
func maskAttr(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Value.Kind() {
	case slog.KindString, slog.KindAny:
		return slog.String(attr.Key, Mask(attr.Value.String()))
	default:
		return attr
	}
}
