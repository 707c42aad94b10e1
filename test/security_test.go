package test

import (
	"context"
	"crypto/tls"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/workspace"
	"github.com/muster-hpc/muster/internal/transport/wire"
	"github.com/muster-hpc/muster/test/harness"
)

// listJobs returns the HTTP status, or 0 if the connection was refused.
func listJobs(address string, config *tls.Config) int {
	transport := &http.Transport{TLSClientConfig: config}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport}
	url := "https://" + address + "/muster.v1.Reader/ListJobs"
	response, err := client.Post(url, "application/json", strings.NewReader("{}"))
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

func TestOnlyTheOwnersKeyOpensTheAPI(t *testing.T) {
	u := harness.New(t)
	u.Muster("up", "--here")
	dir := workspace.Dir(u.Workspace)
	address := serverFile(u).Local
	owner, err := wire.ReadCredentials(dir.Key())
	u.Check(err)
	ticket, err := workspace.ReadTicket(dir.Ticket(1))
	u.Check(err)
	pilot, err := wire.ParseCredentials(ticket.Credentials)
	u.Check(err)
	stranger, err := wire.OwnerCredentials(u.Path("stranger.pem"))
	u.Check(err)
	withCertificates := func(certificates []tls.Certificate) *tls.Config {
		config := owner.TLS()
		config.Certificates = certificates
		return config
	}
	u.Equal(listJobs(address, owner.TLS()), http.StatusOK)
	u.Equal(listJobs(address, pilot.TLS()), http.StatusForbidden)
	u.Equal(listJobs(address, withCertificates(nil)), 0)
	u.Equal(listJobs(address, withCertificates(stranger.TLS().Certificates)), 0)

	// The pilot's key ends with the pilot.
	u.Muster("down")
	u.Muster("up")
	conn, err := wire.Dial(context.Background(), serverFile(u).Reachable(), pilot.TLS(wire.AgentProtocol))
	u.Check(err)
	defer func() { _ = conn.Close() }()
	u.Check(wire.Send(conn, &pb.Hello{Protocol: wire.AgentVersion, Agent: "late", Offer: &pb.Offer{Name: "late"}}))
	answer := &pb.Orders{}
	u.Check(wire.Receive(conn, answer, u.Timeout))
	u.Equal(answer.Orders[0].GetStop(), "its pilot has ended")
}

func TestTheWorkspaceIsPrivate(t *testing.T) {
	u := harness.New(t)
	u.Run("sh", "-c", "umask 0; mkdir ws; muster up --here; muster run echo secret")
	u.Check(filepath.WalkDir(u.Workspace, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestASetupAndACheckAreInNoCommandLine(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	for _, flag := range []string{"setup", "check"} {
		u.Gate(flag + ".gate")
		u.Muster("pool", "add", flag, "--on", "local", "--min-pilots", "1",
			"--"+flag, "export TOKEN=hunter2; cd; echo >>"+flag+"; flock -s "+flag+".gate true; true")
		u.AwaitLines(flag, 1)
	}
	for _, line := range u.Processes() {
		u.NotContains(line, "hunter2")
	}
}

func TestNamesAndMessagesCannotDriveTheTerminal(t *testing.T) {
	u := harness.New(t)
	u.Write("items", "\x1b[2Jcleared\n")
	u.Try("muster", "run", "--each", "items", "--shell", "echo {} >&2; false # \x1b[31m")
	for _, command := range [][]string{{"jobs"}, {"tasks", "1"}, {"why", "1"}} {
		out := u.Muster(command...)
		u.Contains(out, `\x1b[`)
		u.NotContains(out, "\x1b")
	}
}
