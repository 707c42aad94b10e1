package flux

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A resourceSet is what Flux calls R: the nodes of an instance or a job. Flux's RFC 20 describes it.
type resourceSet struct {
	Groups []nodeGroup `json:"R_lite"`
	// Expiration is in seconds since 1970. 0 is no limit.
	Expiration float64
}

// A nodeGroup is nodes that have the same cores and GPUs. A node's rank is the number of its broker.
type nodeGroup struct {
	Ranks idSet `json:"rank"`
	Each  struct {
		Cores idSet `json:"core"`
		GPUs  idSet `json:"gpu"`
	} `json:"children"`
}

func parseResources(answer string) (resourceSet, error) {
	var document struct{ Execution resourceSet }
	if err := json.Unmarshal([]byte(answer), &document); err != nil {
		return resourceSet{}, fmt.Errorf("the resources that Flux lists cannot be read: %w", err)
	}
	if document.Execution.nodes() == 0 {
		return resourceSet{}, fmt.Errorf("the resources that Flux lists have no node: %.200q", answer)
	}
	return document.Execution, nil
}

func (r resourceSet) nodes() (count int) {
	for _, group := range r.Groups {
		count += group.Ranks.Len()
	}
	return count
}

// ends is zero if there is no limit.
func (r resourceSet) ends() time.Time {
	if r.Expiration <= 0 {
		return time.Time{}
	}
	return time.Unix(int64(r.Expiration), 0)
}

// An idSet is written like 0-3,8. Flux's RFC 22 describes it.
type idSet struct{ ranges.Set }

func (s *idSet) UnmarshalText(list []byte) error {
	const idBits = 20
	isSeparator := func(r rune) bool { return strings.ContainsRune(",[]\n", r) }
	for _, item := range strings.FieldsFunc(string(list), isSeparator) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, idBits)
		last, lastErr := strconv.ParseUint(to, 10, idBits)
		if firstErr != nil || lastErr != nil || last < first {
			return fmt.Errorf("%.60q is not a list of ids", list)
		}
		s.Add(ranges.Span{Start: uint32(first), End: uint32(last) + 1})
	}
	return nil
}

// String names each id, as CUDA knows no ranges.
func (s idSet) String() string {
	var ids []string
	for id := range s.All() {
		ids = append(ids, fmt.Sprint(id))
	}
	return strings.Join(ids, ",")
}
