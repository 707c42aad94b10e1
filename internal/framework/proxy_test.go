package framework

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/gang"
	"github.com/muster-hpc/muster/internal/model/pb"
)

func TestAGangsAddressesJoinTheUsersExceptionsToTheProxy(t *testing.T) {
	roster := &gang.Roster{Peers: []*pb.Peer{{Address: "a"}, {Address: "a"}, {Address: "b"}}}
	for given, want := range map[string]string{
		"no_proxy=x https_proxy=":            "no_proxy=x https_proxy=",
		"http_proxy=p":                       "http_proxy=p no_proxy=a,b NO_PROXY=a,b",
		"NO_PROXY=.org,b HTTPS_PROXY=p":      "HTTPS_PROXY=p no_proxy=.org,b,a NO_PROXY=.org,b,a",
		"no_proxy=x NO_PROXY=y grpc_proxy=p": "grpc_proxy=p no_proxy=x,a,b NO_PROXY=y,a,b",
		"no_grpc_proxy=x http_proxy=p":       "http_proxy=p no_proxy=a,b NO_PROXY=a,b no_grpc_proxy=x,a,b",
		"no_proxy=* http_proxy=p":            "http_proxy=p no_proxy=* NO_PROXY=* no_grpc_proxy=a,b",
	} {
		if got := strings.Join(BypassProxy(strings.Fields(given), roster), " "); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
