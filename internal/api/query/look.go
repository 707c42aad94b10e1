package query

import (
	"bytes"
	"context"

	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/store/output"
)

// shownTailBytes is how much of each stream of each attempt ShowTask has.
const shownTailBytes = 4 << 10

// ShowTask adds the ends of each attempt's output to the core's description.
func (s *Service) ShowTask(ctx context.Context, request *pb.Target) (details *pb.TaskDetails, _ error) {
	var refusal error
	var end int64
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		details, refusal = c.Show(target)
		end = c.OutputEnd()
	})
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, Refusal(refusal)
	}
	log := output.NewReader(s.OutputDir, end)
	defer log.Close()
	for i, attempt := range details.Task.Attempts {
		details.Attempts[i].StdoutTail = wholeLines(log.AttemptTail(attempt, false, shownTailBytes))
		details.Attempts[i].StderrTail = wholeLines(log.AttemptTail(attempt, true, shownTailBytes))
	}
	return details, nil
}

// wholeLines drops a first line that has been cut, as it may have lost the name by which a secret is masked.
func wholeLines(tail []byte, err error) []byte {
	if err != nil {
		return []byte("(" + err.Error() + ")")
	}
	if len(tail) < shownTailBytes {
		return tail
	}
	// A progress bar ends its lines with a carriage return.
	if i := bytes.IndexAny(tail[:len(tail)-1], "\r\n"); i >= 0 {
		return tail[i+1:]
	}
	return []byte("(a very long line)")
}

func (s *Service) PlanShell(ctx context.Context, request *pb.PlanShellRequest) (shell *pb.Shell, _ error) {
	var refusal error
	err := s.readTarget(ctx, request.Target, func(c *core.Core, target core.Target) {
		shell, refusal = c.PlanShell(target, request.Member)
	})
	if err != nil {
		return nil, err
	}
	return shell, Refusal(refusal)
}

func (s *Service) GetUsage(ctx context.Context, request *pb.UsageRequest) (usage *pb.Usage, _ error) {
	var refusal error
	if err := s.Source.Read(ctx, func(c *core.Core) { usage, refusal = c.Usage(request.Jobs) }); err != nil {
		return nil, err
	}
	return usage, Refusal(refusal)
}
