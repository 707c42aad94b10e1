package units

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	for s, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute, "250ms": 250 * time.Millisecond,
		"36:00:00": 36 * time.Hour, "00:10:30": 630 * time.Second, "1-00:00:00": day, "2-12": 60 * time.Hour,
		"2-12:30": 60*time.Hour + 30*time.Minute, "2d12h": 60 * time.Hour, "0": 0,
	} {
		got, err := ParseTime(s)
		if got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", s, got, err, want)
		}
		if again, err := ParseTime(FormatTime(want)); again != want || err != nil {
			t.Errorf("%v is written %s, which reads as %v, %v", want, FormatTime(want), again, err)
		}
	}
	for s, want := range map[string]string{
		"10": "ambiguous", "10:30": "10h30m or 10m30s", "": "not a time", "-5m": "not a time", "1:99:00": "not a time",
		"UNLIMITED": "not a time", "INVALID": "not a time", "Partition_Limit": "not a time",
		"99999999999999999999h": "ten years", "999999-00": "ten years",
	} {
		if _, err := ParseTime(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", s, err, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for s, want := range map[string]int64{
		"4G": 4096, "4GiB": 4096, "512mb": 512, "100": 100, "1.5 g": 1536, "1k": 1, "2Ti": 2 << 20,
	} {
		if got, err := ParseSize(s); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", s, got, err, want)
		}
	}
	for _, s := range []string{"", "G", "-1G", "4X", "1e3", "1,5G", "99999999999T"} {
		if got, err := ParseSize(s); err == nil {
			t.Errorf("%q was read as %d", s, got)
		}
	}
}
