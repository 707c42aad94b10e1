package attribute

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestStateTakesTheWordsThatItIsComparedWith(t *testing.T) {
	busy := &pb.Node{State: "busy", Running: 1, Offer: &pb.Offer{Attributes: map[string]string{"use": "owner"}}}
	for source, want := range map[string]bool{
		`state != "busy" && use == "owner"`:         false,
		`!(state == "busy" && use == "owner")`:      false,
		`State == "Claimed" && use == "owner"`:      true,
		`member(toLower(State), {"claimed", "no"})`: true,
	} {
		filter, err := Parse(source)
		if err != nil || filter.Matches(filter.Node(busy), time.Now()) != want {
			t.Errorf("%s is not %v (%v)", source, want, err)
		}
	}
}

func TestANodeHasNoAttributesOfTheOneBefore(t *testing.T) {
	filter, err := Parse(`isUndefined(rack) && isUndefined(pilot)`)
	if err != nil {
		t.Fatal(err)
	}
	racked := &pb.Node{Pilot: 1, Offer: &pb.Offer{Attributes: map[string]string{"rack": "7"}}}
	bare := &pb.Node{}
	if filter.Matches(filter.Node(racked), time.Now()) || !filter.Matches(filter.Node(bare), time.Now()) {
		t.Error("only the second node should match")
	}
}
