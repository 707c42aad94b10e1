package output

import (
	"fmt"
	"os"
)

// A file's name is its first position and its epoch, so that names sort in the order in which files take over.
const fileName = "%016x-%06d.out"

// A logFile holds the log from its start up to the next file's.
type logFile struct {
	name  string
	start int64
	// open is set once a Reader has read it.
	open *os.File
}

// listFiles returns the log's files in order.
func listFiles(dir string) ([]logFile, error) {
	entries, err := os.ReadDir(dir)
	var files []logFile
	for _, entry := range entries {
		var start, epoch int64
		if _, err := fmt.Sscanf(entry.Name(), "%x-%d.out", &start, &epoch); err == nil {
			files = append(files, logFile{name: entry.Name(), start: start})
		}
	}
	return files, err
}
