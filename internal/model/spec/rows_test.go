package spec

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// tableOf takes each whole item, followed by its cells.
func tableOf(columns []string, cells ...string) *pb.Items {
	items := &pb.Items{Columns: columns}
	for row := range slices.Chunk(text.Bytes(cells), 1+len(columns)) {
		AddRow(items, row)
	}
	return items
}

func TestARowComesBackAsItWasPacked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []string{"", "", "a", ",", "a,b", `"`, "\n", "\xff", "\x01", strings.Repeat("long", 50)}
	for range 5000 {
		row := make([]string, 1+random.IntN(4))
		for i := range row {
			row[i] = values[random.IntN(len(values))]
		}
		if random.IntN(2) == 0 {
			row[0] = strings.Join(row[1:], ",")
		}
		items := tableOf(make([]string, len(row)-1), row...)
		if got, err := text.Strings(Row(items, 0)), checkRows(items); !slices.Equal(got, row) || err != nil {
			t.Fatalf("%q came back as %q: %v", row, got, err)
		}
	}
}

func TestARowIsAboutAsLargeAsItsText(t *testing.T) {
	dense := slices.Repeat([]string{"1"}, 50)
	if size := len(PackRow(strings.Join(dense, ","), dense)); size != 100 {
		t.Errorf("a line of 100 bytes takes %d", size)
	}
	sparse := append(make([]string, 900), "1")
	if size := len(PackRow(`{"k":1}`, sparse)); size != 12 {
		t.Errorf("an object with one of 901 keys takes %d", size)
	}
}

func TestARowThatDoesNotFitIsRefused(t *testing.T) {
	for _, packed := range []string{
		"", "\x00a,b", "\x05a", "\x02a\x01\x01b", "\x02a\x00\x05b", "\x02a\x00", "\x80", "\x02\x00",
	} {
		if checkRows(&pb.Items{Columns: []string{"one"}, Rows: [][]byte{[]byte(packed)}}) == nil {
			t.Errorf("%q is accepted", packed)
		}
	}
}
