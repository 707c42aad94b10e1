package server

import (
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/collect"
	"github.com/muster-hpc/muster/internal/store/output"
)

// collectFiles writes the --stdout and --stderr files that tasks share. It works beside the commits, so that a slow or
// failing folder holds up only the ends of tasks that have such files.
func (s *Server) collectFiles() {
	var writer *collect.Writer
	// source is the core that the writer has been told about. A roll-back replaces the server's.
	var source *core.Core
	for s.ctx.Err() == nil {
		s.Await(s.ctx, (*core.Core).HasCollecting)
		var updates []collect.Update
		var outputEnd int64
		err := s.Read(s.ctx, func(c *core.Core) {
			// A core that has been read back from the journal may not have all that the writer has been told.
			if c != source {
				source = c
				writer = s.newCollector()
			}
			if s.problem == nil {
				updates = c.Collect(writer.Knows)
				outputEnd = c.OutputEnd()
			}
		})
		for err != nil {
			if !s.sleep(retryInterval / 10) {
				return
			}
			// The updates hold once their commit is stored, unless that is rolled back.
			err = s.Read(s.ctx, func(c *core.Core) {
				if c != source {
					updates = nil
				}
			})
		}
		for _, update := range updates {
			s.collectJob(writer, update, outputEnd)
		}
	}
}

func (s *Server) newCollector() *collect.Writer {
	return &collect.Writer{
		MayPublish: s.journal.Touch,
		StoreFound: func(job uint32, path string, length int64) error {
			return s.changeOnHold(s.ctx, func(c *core.Core) { c.FileFound(job, path, length) })
		},
	}
}

func (s *Server) collectJob(writer *collect.Writer, update collect.Update, outputEnd int64) {
	reader := output.NewReader(s.Workspace.Output(), outputEnd)
	defer reader.Close()
	for problem, attempts := range writer.Write(update, reader) {
		s.notify(func(c *core.Core) { c.Written(update.Job, attempts, text.Valid(problem)) })
	}
}
