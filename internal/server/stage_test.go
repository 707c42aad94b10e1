package server

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/transport/stage"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// startStagingTask starts a task that stages in the file "input", and sends back whatever it makes.
func (f *fixture) startStagingTask() *fakeAgent {
	f.t.Helper()
	f.check(os.WriteFile(filepath.Join(f.jobFolder, "input"), []byte("data"), 0o600))
	task := newTask()
	task.StageIn = []*pb.Transfer{{Source: []byte("input")}}
	return f.startTask(task)
}

func inputRequest() *pb.StageRequest {
	return &pb.StageRequest{Node: 1, Job: 1, Attempt: 1, Files: []*pb.StagedFile{{}}}
}

func outputRequest(name string) *pb.StageRequest {
	return &pb.StageRequest{Node: 1, Job: 1, Attempt: 1, Out: true, Made: text.Bytes([]string{name})}
}

func (f *fixture) requestStaging(key *wire.Credentials, request *pb.StageRequest) *stage.Conn {
	f.t.Helper()
	raw := f.dial(key, wire.StageProtocol)
	f.check(wire.Send(raw, request))
	conn := stage.NewConn(raw)
	f.t.Cleanup(conn.Close)
	return conn
}

// stageIn returns the content of the one file that the request names.
func (f *fixture) stageIn(key *wire.Credentials, request *pb.StageRequest) (string, error) {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "input")
	draft, err := stage.NewDraft(path, false)
	f.check(err)
	defer draft.Discard()
	if err := f.requestStaging(key, request).Receive(draft); err != nil {
		return "", err
	}
	f.check(draft.Publish(path))
	content, err := os.ReadFile(path)
	return string(content), err
}

// stageOut sends one file. It calls meanwhile after the server has agreed to take it.
func (f *fixture) stageOut(request *pb.StageRequest, meanwhile func()) error {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "made")
	f.check(os.WriteFile(path, []byte("result"), 0o600))
	conn := f.requestStaging(f.server.credentials, request)
	if _, err := conn.ReceiveResult(); err != nil {
		return err
	}
	meanwhile()
	f.check(conn.Send(stage.Tree{Path: path}))
	_, err := conn.ReceiveResult()
	return err
}

func TestANodeStagesInOnlyTheFilesOfAnAttemptThatItHolds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startStagingTask()
	owner := f.server.credentials
	if got, err := f.stageIn(owner, inputRequest()); err != nil || got != "data" {
		t.Fatalf("the attempt's own input gave %q, %v", got, err)
	}

	unwanted := stage.ErrUnwanted.Error()
	for name, c := range map[string]struct {
		change func(*pb.StageRequest)
		want   string
	}{
		"another node":    {func(r *pb.StageRequest) { r.Node = 2 }, unwanted},
		"another job":     {func(r *pb.StageRequest) { r.Job = 2 }, unwanted},
		"another task":    {func(r *pb.StageRequest) { r.Slot = 1 }, unwanted},
		"another attempt": {func(r *pb.StageRequest) { r.Attempt = 2 }, unwanted},
		"another file":    {func(r *pb.StageRequest) { r.Files[0].Number = 1 }, "no such file to stage"},
		"a named file":    {func(r *pb.StageRequest) { r.Made = [][]byte{[]byte("input")} }, "not a file that the task"},
	} {
		request := inputRequest()
		c.change(request)
		if _, err := f.stageIn(owner, request); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if _, err := f.stageIn(f.pilotKey(1), inputRequest()); !errors.Is(err, stage.ErrUnwanted) {
		t.Errorf("a pilot that the node is no part of got %v", err)
	}
}

func TestANodeStagesOutOnlyIntoTheJobsFolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startStagingTask()
	f.check(f.stageOut(outputRequest("output"), func() {}))
	if got, err := os.ReadFile(filepath.Join(f.jobFolder, "output")); string(got) != "result" {
		t.Errorf("the output is %q, %v", got, err)
	}

	outside := filepath.Join(filepath.Dir(f.jobFolder), "outside")
	for _, name := range []string{"../outside", outside} {
		err := f.stageOut(outputRequest(name), func() {})
		if err == nil || !strings.Contains(err.Error(), "not a file that the task may send") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := os.Stat(outside); err == nil {
		t.Errorf("%s has been written", outside)
	}
}

func TestAnAttemptThatIsLostInMidTransferPublishesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	agent := f.startStagingTask()
	err := f.stageOut(outputRequest("output"), func() {
		agent.send(&pb.Report{Sequence: 2, Leaving: "its allocation has ended", Left: true})
		f.await("the node to leave", func() bool { return f.status().Nodes == 0 })
	})
	if !errors.Is(err, stage.ErrUnwanted) {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(f.jobFolder); len(entries) != 1 {
		t.Errorf("beside its input, the job's folder has more: %v", entries)
	}
}
