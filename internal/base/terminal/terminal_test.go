package terminal

import (
	"strings"
	"testing"
)

func rendered(output string) string {
	var lines []string
	for _, line := range Render([]byte(output)) {
		lines = append(lines, line.Text)
	}
	return strings.Join(lines, "|")
}

func TestRender(t *testing.T) {
	for _, c := range []struct{ name, output, want string }{
		{"plain", "a\n\nb\n", "a||b"},
		{"unended", "a\r\nb", "a|b"},
		{"a bar", "10%\r50%\r100%\n", "100%"},
		{"a shorter line", "working\rdone\n", "doneing"},
		{"erased", "working\r\x1b[Kdone\n", "done"},
		{"tput for xterm", "\x1b[1m\x1b[31mbad\x1b(B\x1b[m news\n", "bad news"},
		{"tput for vt100", "\x1b[1mbad\x1b[m\x0f news\x1b[?25l\n", "bad news"},
		{"saved cursor", "step \x1b71\x1b82\n", "step 2"},
		{"a spinner", "wait |\b/\bok\n", "wait ok"},
		{"tabs", "a\tb\n", "a       b"},
		{"titles and links", "\x1b]0;title\x07a \x1b]8;;http://x\x1b\\b\x1b]8;;\x1b\\\n", "a b"},
		{"nested bars", "\rout 0\n\rin 0\x1b[A\n\rin 9\x1b[A\rout 1\n\rin 5\x1b[A", "out 1|in 5"},
		{"a nested bar that has gone", "\rout 0\n\rin 0\x1b[A\n\r    \x1b[A\rout 1\n", "out 1"},
		{"redrawn rows", "a 1\nb 1\n\x1b[2A\x1b[Ja 2\nb 2\n", "a 2|b 2"},
		{"clear for xterm", "before\n\x1b[H\x1b[2J\x1b[3Jafter\n", "before|after"},
		{"clear for linux", "before\n\x1b[H\x1b[Jafter\x1b[1;2HF\n", "before|aFter"},
		{"cut off", "a\x1b[3", "a"},
		{"above the top", "\x1b[5Aa\n", "a"},
		{"not UTF-8", "a\xffb", "a\uFFFDb"},
		{"a password", "password=\x1b[1mhunter2\x1b[m\n", "password=***"},
		{"a password that is written over", "password=hunter2\rdone\n", "doneword=***"},
	} {
		if got := rendered(c.output); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestMovesCannotMakeMuchOfLittle(t *testing.T) {
	output := strings.Repeat("\x1b[65000B\x1b[65000Cx\n", 1000)
	if got := len(rendered(output)); got > 30*len(output) {
		t.Errorf("%d bytes have become %d", len(output), got)
	}
}
