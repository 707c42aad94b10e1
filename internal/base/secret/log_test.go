package secret

import (
	"errors"
	"strings"
	"testing"
)

func TestALoggerMasksQuotedSecrets(t *testing.T) {
	for _, given := range []string{`TOKEN="my hunter2" run`, `{"password": "hunter2"}`, "zk://me:hunter2@host"} {
		var out strings.Builder
		NewLogger(&out).Warn(given, "text", given, "error", errors.New(given), "pilot", 7)
		line := out.String()
		if strings.Contains(line, "hunter2") || strings.Count(line, Masked) != 3 {
			t.Errorf("%s is not masked in each place: %s", given, line)
		}
		if !strings.Contains(line, "level=WARN") || !strings.HasSuffix(line, " pilot=7\n") {
			t.Errorf("the other fields are not kept: %s", line)
		}
	}
}
