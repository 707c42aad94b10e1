package batch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// Unpacked are a pilot's files on a host that does not see the workspace, in its working folder.
var Unpacked = Files{Binary: "./muster", Ticket: "ticket"}

// Unpack is the line of sh that makes the Unpacked files of what Send sends. The binary appears last, and whole.
const Unpack = `umask 077 && read -r size && read -r ticket && echo "$ticket" >ticket && cat >part && ` +
	`[ $(wc -c <part) -eq "$size" ] && chmod 700 part && { ./part version >/dev/null || ` +
	`{ echo "muster cannot run there: it needs a static build, the same architecture, ` +
	`and a folder that allows programs" >&2; false; }; } && mv part muster`

// Send runs a command that leads to Unpack on another host.
func (f Files) Send(ctx context.Context, env []string, words ...string) error {
	ticket, err := os.ReadFile(f.Ticket)
	if err != nil {
		return err
	}
	binary, err := os.Open(f.Binary)
	if err != nil {
		return err
	}
	defer func() { _ = binary.Close() }()
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	head := fmt.Sprintf("%d\n%s\n", info.Size(), bytes.TrimSpace(ticket))
	_, err = Call{Env: env, Input: io.MultiReader(strings.NewReader(head), binary)}.Run(ctx, words...)
	return err
}

// KeepLog stores messages that were fetched from the pilot's host.
func (f Files) KeepLog(messages string) {
	if old, _ := os.ReadFile(f.Log); string(old) != messages {
		_ = disk.Replace(f.Log, strings.NewReader(messages), 0o600)
	}
}

// QueryEach is for a system that must be asked about each job by itself. It asks about a few at a time.
func QueryEach(jobs []Job, query func(Job) Status) []Status {
	const maxConcurrent = 8
	statuses := make([]Status, len(jobs))
	var queries errgroup.Group
	queries.SetLimit(maxConcurrent)
	for i, job := range jobs {
		queries.Go(func() error {
			statuses[i] = query(job)
			return nil
		})
	}
	_ = queries.Wait()
	return statuses
}
