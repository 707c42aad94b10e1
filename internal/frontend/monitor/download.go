package monitor

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// serveDownload gives what `muster logs` does: both streams and all members, unless one is named.
func (m *monitor) serveDownload(response http.ResponseWriter, request *http.Request) {
	target := request.PathValue("target")
	stream := request.FormValue("stream")
	member := request.FormValue(memberParameter)
	attempt, err := strconv.Atoi(cmp.Or(request.FormValue(attemptParameter), "0"))
	if err != nil {
		http.Error(response, "an attempt is a number", http.StatusBadRequest)
		return
	}
	m.probeServer()
	// An error takes the place of these headers, if it comes before any output.
	response.Header().Set("Content-Type", "text/plain; charset=utf-8")
	response.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s"`, fileName(target, stream)))
	began := false
	for pieces, err := range m.feed.Client.Logs(request.Context(), target, conn.LogOptions{Attempt: attempt}) {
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
			if isWanted(piece, stream) && isOfMember(piece, member) {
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

// isOfMember takes "" for all. A cluster's output has the driver's role as its only label.
func isOfMember(piece view.Output, member string) bool {
	return member == "" || member == piece.Member || member == cmp.Or(piece.Member, spec.HeadRole)+":0"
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
	return fmt.Sprintf("muster-%s.%s", strings.Trim(name, "."), extensions[stream])
}
