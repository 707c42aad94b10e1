package bridge

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/compat/tfrun"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

// A request has the fields that its operation needs. Python writes their names in lower case.
type request struct {
	bridge  *bridge
	session *session.Session

	// Do names the operation.
	Do string
	// Target is a job, a task or a cluster.
	Target string
	// Name and Flags are those of a pool or a cluster. A retry has Flags too, and seconds reads the Name.
	Name  string
	Flags [][2]string

	// A submission is a Table, a Framework with Flags, or TensorFlow. Its ID makes it safe to repeat.
	ID         string
	Table      map[string]any
	Framework  string
	TensorFlow *tfrun.Cluster
	// Items has the lists that the Table names under "each" and "commands".
	Items map[string]items
	// Folder, Environment and Umask are the script's.
	Folder      []byte
	Environment [][]byte
	Umask       *uint32
	Resume      bool
	// Serves is "calls" or "actor" for a job of interpreters.
	Serves string

	// Many has the submissions of submit_many. They share the fields above that are the script's.
	Many []struct {
		Table   map[string]any
		Items   map[string]items
		Resume  bool
		MustFit bool `json:"must_fit"`
	}
	// Attached jobs are cancelled when the script ends.
	Attached bool
	// Filter is for jobs and ends, and Since is the cursor of ends.
	Filter conn.JobFilter
	Since  string

	// Seconds is how long watch, results, output and ends may wait.
	Seconds float64
	// Cursor is how far the script has read the output, and Seen has the slots whose results it has.
	Cursor int64
	Seen   ranges.Set
	// Stderr chooses the stream of logs, and Attempt one that is not the latest.
	Stderr  bool
	Attempt int
	// Jobs are for usage.
	Jobs []string
	// Unplaced makes cancel spare the tasks that are on a node.
	Unplaced bool
	// Constraint, if set, narrows cancel and retry.
	Constraint *string
	// Succeeded is for retry.
	Succeeded bool
	// Workers is for scale.
	Workers int
	// Arguments and Replace are for add_pool.
	Arguments []string
	Replace   bool
}

var operations = map[string]func(*request, context.Context) (any, error){
	"workspace":   (*request).workspace,
	"add_pool":    (*request).addPool,
	"submit":      (*request).submit,
	"submit_many": (*request).submitMany,
	"jobs":        (*request).jobs,
	"ends":        (*request).ends,
	"end_cursor":  (*request).endCursor,
	"to_await":    (*request).toAwait,
	"pools":       (*request).pools,
	"dry_run":     (*request).dryRun,
	"watch":       (*request).watch,
	"results":     (*request).results,
	"logs":        (*request).logs,
	"output":      (*request).output,
	"why":         (*request).why,
	"cancel":      (*request).cancel,
	"retry":       (*request).retry,
	"batch":       (*request).batch,
	"blob_folder": (*request).blobFolder,
	"keep_blobs":  (*request).keepBlobs,
	"seconds":     (*request).seconds,
	"capacity":    (*request).capacity,
	"cluster":     (*request).cluster,
	"cluster_env": (*request).clusterEnv,
	"scale":       (*request).scale,
}

// readings need no server, and start none.
var readings = map[string]func(*request, context.Context, *conn.Client) (any, error){
	"show":  func(r *request, ctx context.Context, c *conn.Client) (any, error) { return c.Show(ctx, r.Target) },
	"usage": func(r *request, ctx context.Context, c *conn.Client) (any, error) { return c.Usage(ctx, r.Jobs...) },
}

type answer struct {
	Value any    `json:"value"`
	Error string `json:"error,omitempty"`
	// Kind is one of those below, or "" for any other error.
	Kind string `json:"kind,omitempty"`
}

// The kinds of error that the script tells apart.
const (
	// The request was wrong.
	kindInvalid = "invalid"
	// The request may be repeated when there is a server.
	kindAbsent = "absent"
	// The request may be repeated when the server's disk has room.
	kindStalled = "stalled"
)

func (b *bridge) answer(ctx context.Context, payload []byte) answer {
	r := &request{bridge: b}
	value, err := r.serve(ctx, payload)
	if err != nil {
		return answer{Error: err.Error(), Kind: r.kindOf(err)}
	}
	return answer{Value: value}
}

func (r *request) serve(ctx context.Context, payload []byte) (_ any, err error) {
	if err := json.Unmarshal(payload, r); err != nil {
		return nil, conn.Invalid(err)
	}
	if reading, ok := readings[r.Do]; ok {
		c, err := r.bridge.reader()
		if err != nil {
			return nil, err
		}
		defer c.Close()
		return reading(r, ctx, c)
	}
	operation, ok := operations[r.Do]
	if !ok {
		return nil, conn.Invalidf("there is no operation %q", r.Do)
	}
	r.session, err = r.bridge.openSession(ctx, r.Do == "add_pool")
	if err != nil {
		return nil, err
	}
	return operation(r, ctx)
}

func (r *request) kindOf(err error) string {
	_, isStalled := errors.AsType[conn.StalledError](err)
	serverMayReturn := r.session != nil && !r.session.IsTemporary()
	switch {
	case isStalled:
		return kindStalled
	case errors.Is(err, conn.ErrInvalid):
		return kindInvalid
	case errors.Is(err, conn.ErrNoServer) && serverMayReturn:
		return kindAbsent
	}
	return ""
}

// noServerError is a conn.ErrNoServer with the message of its cause.
type noServerError struct{ error }

func (noServerError) Is(target error) bool { return target == conn.ErrNoServer }

// serverError translates the error of a call that has gone straight to the server, past conn.Client's methods.
func serverError(err error) error {
	if conn.Unanswered(err) {
		return noServerError{conn.Cause(err)}
	}
	return conn.Cause(err)
}

// workspace returns bytes, since a path need not be UTF-8.
func (r *request) workspace(context.Context) (any, error) { return []byte(string(r.session.Dir)), nil }

func (r *request) cluster(ctx context.Context) (any, error) { return r.session.Cluster(ctx, r.Target) }

func (r *request) clusterEnv(ctx context.Context) (any, error) {
	return r.session.ClusterEnv(ctx, r.Target)
}

func (r *request) scale(ctx context.Context) (any, error) {
	return r.session.ScaleCluster(ctx, r.Target, r.Workers)
}
