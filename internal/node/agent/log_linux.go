package agent

import (
	"context"
	"io"
	"log/slog"
)

// newLogger returns the agent's log. Users read it on their terminal and in `muster pilots`, so a record is written as
// a sentence, without its time, level or keys: "muster agent NODE: message: value".
func newLogger(out io.Writer, node string) *slog.Logger {
	return slog.New(sentenceHandler{out: out, prefix: "muster agent " + node + ": "})
}

type sentenceHandler struct {
	out            io.Writer
	prefix, suffix string
}

func (sentenceHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

// Handle writes once, so that the lines of several agents in one log do not mix.
func (h sentenceHandler) Handle(_ context.Context, record slog.Record) error {
	line := h.prefix + record.Message + h.suffix
	for field := range record.Attrs {
		line += ": " + field.Value.String()
	}
	_, err := io.WriteString(h.out, line+"\n")
	return err
}

func (h sentenceHandler) WithAttrs(fields []slog.Attr) slog.Handler {
	for _, field := range fields {
		h.suffix += ": " + field.Value.String()
	}
	return h
}

func (h sentenceHandler) WithGroup(string) slog.Handler { return h }
