package monitor

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
)

// serveDownload gives what `muster logs` does: both streams, unless one is named.
func (m *monitor) serveDownload(response http.ResponseWriter, request *http.Request) {
	target := request.PathValue("target")
	stream := request.FormValue("stream")
	m.probeServer()
	// An error takes the place of these headers, if it comes before any output.
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	response.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s"`, fileName(target, stream)))
	began := false
	for pieces, err := range m.feed.Client.Logs(request.Context(), target, conn.LogOptions{}) {
		if err != nil && began {
			// The browser must not take half a file for all.
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			response.Header().Del("Content-Disposition")
			http.Error(response, err.Error(), statusOf(err))
			return
		}
		began = true
		for _, piece := range pieces {
			if isWanted(piece, stream) {
				_, _ = response.Write(piece.Data)
			}
		}
	}
}

func isWanted(piece view.Output, stream string) bool {
	if piece.Stderr {
		return stream != "stdout"
	}
	return stream != "stderr"
}

var extensions = map[string]string{"stdout": "out", "stderr": "err", "": "log"}

// fileName keeps only the digits and dots of the target, which are safe in a header and as a file's name.
func fileName(target, stream string) string {
	name := strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789.", r) {
			return r
		}
		return -1
	}, target)
	return fmt.Sprintf("muster-%s.%s", name, extensions[stream])
}
