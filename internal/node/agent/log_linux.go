package agent

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"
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

// relayLog returns what the agent proper gets for its standard error. In place of a file that is a pipe, which the
// guardian copies: a log on a mount that hangs would stop the agent at its next line, and each task as it starts.
func relayLog() (log *os.File, flush func(), _ error) {
	if info, err := os.Stderr.Stat(); err != nil || !info.Mode().IsRegular() {
		return os.Stderr, func() {}, nil
	}
	lines, log, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		buffer := make([]byte, 64<<10)
		for {
			n, err := lines.Read(buffer)
			if err != nil {
				return
			}
			_, _ = os.Stderr.Write(buffer[:n]) // The agent must not be held up by a log that is full, either.
		}
	}()
	return log, func() {
		_ = log.Close()
		// A process that could not be killed may keep the pipe open.
		_ = lines.SetReadDeadline(time.Now().Add(exitTimeout))
		<-copied
	}, nil
}
