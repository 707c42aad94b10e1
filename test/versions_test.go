package test

import (
	"context"
	"net/http"
	"testing"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
	"github.com/muster-hpc/muster/test/harness"
)

func TestAnAgentOfAnotherVersionIsToldWhatToUpgrade(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	for protocol, advice := range map[uint32]string{
		wire.AgentVersion - 1: "upgrade the agent's",
		wire.AgentVersion + 1: "upgrade the server's",
	} {
		conn, err := conn.Dial(context.Background(), workspace.Dir(u.Workspace), wire.AgentProtocol)
		u.Check(err)
		answer := &pb.Orders{}
		u.Check(wire.Send(conn, &pb.Hello{Protocol: protocol, Agent: "a", Offer: &pb.Offer{Name: "a"}}))
		u.Check(wire.Receive(conn, answer, u.Timeout))
		u.Contains(answer.Orders[0].GetStop(), advice)
		u.Check(conn.Close())
	}
}

// A laterClient claims a version of the protocol that no server has yet.
type laterClient struct{ http.RoundTripper }

func (c laterClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set(wire.ClientVersionHeader, "999")
	return c.RoundTrip(request)
}

func TestALaterClientCanReadAndStopAServerAndIsToldToUpgradeIt(t *testing.T) {
	u := harness.New(t)
	ctx := context.Background()
	u.Muster("up")
	owner, err := wire.ReadCredentials(workspace.Dir(u.Workspace).Key())
	u.Check(err)
	later := laterClient{&http.Transport{TLSClientConfig: owner.TLS()}}
	address := "https://" + serverFile(u).Local
	_, err = pbconnect.NewReaderClient(later, address).GetStatus(ctx, &pb.Empty{})
	u.Check(err)
	_, err = pbconnect.NewControlClient(later, address).Cancel(ctx, &pb.ChangeRequest{Target: "1"})
	u.Equal(conn.Unanswered(err), false)
	u.Contains(conn.Cause(err).Error(), "server is an older muster")
	_, err = pbconnect.NewControlClient(later, address).Shutdown(ctx, &pb.Empty{})
	u.Check(err)
}
