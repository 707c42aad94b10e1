package agent

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/framework"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/node/host"
)

// RshProgram, RankProgram and a cluster's head call their part through a socket in its private folder. This file is
// the caller's end, which runs in their processes.

// callFailure is the exit code with which rsh and ssh report a fault of their own.
const callFailure = 255

type callRequest struct {
	// Notice is a cluster head's pb.ClusterNotice.
	Notice []byte
	// Arguments are set only by RshProgram.
	Arguments []string
	Env       []string
	// Rank and CPUs are set only by RankProgram.
	Rank int
	CPUs []int
}

type callAnswer struct {
	ExitCode int
	Problem  string
}

// withSocket gives a name for the folder's socket that is short enough, however long the folder's is.
func withSocket(folder string, use func(address *net.UnixAddr) error) error {
	open, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer func() { _ = open.Close() }()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/socket", open.Fd())})
}

// rankLink leads to the folder of a rank's part, if that is another node on the same host.
func rankLink(folder string, number int) string {
	return filepath.Join(folder, fmt.Sprint("rank-", number))
}

// Rsh is RshProgram: it runs a command on one of its gang's nodes, and returns the exit code.
func Rsh(words []string) int {
	if err := checkCallingMpiexec(words); err != nil {
		return callAnswer{callFailure, err.Error()}.print()
	}
	return callPart(filepath.Dir(words[0]), callRequest{Arguments: words}, nil).print()
}

// Rank is RankProgram: it stands for one member, and returns its exit code.
func Rank(words []string) int {
	number, descriptors, err := framework.MPIRank(os.Getenv)
	if err != nil {
		return unreachable(err).print()
	}
	folder := filepath.Dir(words[0])
	if link := rankLink(folder, number); isFolder(link) {
		folder = link
	}
	return callPart(folder, callRequest{Rank: number, CPUs: host.This().CPUs}, descriptors).print()
}

// Tell is how a cluster's head gives a notice to the server.
func Tell(folder string, notice *pb.ClusterNotice) error {
	data, err := proto.Marshal(notice)
	if err != nil {
		return err
	}
	answer := callPart(folder, callRequest{Notice: data}, nil)
	if answer.ExitCode != 0 {
		return errors.New(cmp.Or(answer.Problem, "the cluster is ending"))
	}
	return nil
}

// callPart hands the descriptors and the request to the part that has the folder, and waits for its answer.
func callPart(folder string, request callRequest, descriptors []int) callAnswer {
	var conn *net.UnixConn
	err := withSocket(folder, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return unreachable(err)
	}
	defer func() { _ = conn.Close() }()
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(descriptors...), nil); err != nil {
		return unreachable(err)
	}
	request.Env = os.Environ()
	if err := gob.NewEncoder(conn).Encode(request); err != nil {
		return unreachable(err)
	}
	var answer callAnswer
	if err := gob.NewDecoder(conn).Decode(&answer); err != nil {
		return unreachable(err)
	}
	return answer
}

func unreachable(err error) callAnswer {
	return callAnswer{callFailure, "cannot reach the gang's agent: " + err.Error()}
}

func (answer callAnswer) print() (exitCode int) {
	if answer.Problem != "" {
		fmt.Fprintln(os.Stderr, "muster:", answer.Problem)
	}
	return answer.ExitCode
}
