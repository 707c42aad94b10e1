package proc

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWithNoRollupSharedPagesStillCountOnce(t *testing.T) {
	usual := rollupFile
	rollupFile = "absent"
	defer func() { rollupFile = usual }()
	script := filepath.Join(t.TempDir(), "share.py")
	// Four processes share 20 MiB of the heap, 20 of shared memory, and a file of 40.
	const source = `import mmap, os, sys, tempfile, time
heap = b"x" * (20 << 20)
shared = mmap.mmap(-1, len(heap))
shared.write(heap)
with tempfile.TemporaryFile() as file:
    file.truncate(40 << 20)
    mapped = mmap.mmap(file.fileno(), 0)
os.fork(), os.fork()
shared.find(b"y", 0), mapped.find(b"y", 0)
os.write(1, b"ready\n")
time.sleep(60)
`
	if err := os.WriteFile(script, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	supervise(t, func(f fixture) {
		within := f.start("exec python3 "+script, Spec{MemoryLimitMiB: 75})
		f.awaitLines(within, 4)
		f.sweep()
		f.End(within.process, 0)
		if exit := f.awaitEnd(within); exit.Cause != ByCaller || exit.PeakKiB < 300<<10 {
			t.Errorf("within its limit, it ended as %+v", exit)
		}
		if exit := f.awaitEnd(f.start("exec python3 "+script, Spec{MemoryLimitMiB: 38})); exit.Cause != ByMemoryLimit {
			t.Errorf("over its limit, it ended as %+v", exit)
		}
	})
}
