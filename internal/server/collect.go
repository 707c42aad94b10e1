package server

import (
	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/core"
	"github.com/muster-hpc/muster/internal/store/collect"
	"github.com/muster-hpc/muster/internal/store/output"
)

// collectFiles writes the --stdout and --stderr files that tasks share. It works beside the commits, so that a slow or
// failing folder holds up only the tasks that write there.
func (s *Server) collectFiles() {
	var writer *collect.Writer
	var known *core.Core
	for s.ctx.Err() == nil {
		s.Await(s.ctx, (*core.Core).HasCollecting)
		var news []collect.News
		var end int64
		err := s.Read(s.ctx, func(c *core.Core) {
			// A core that has been read back from the journal may not have all that the writer has heard.
			if c != known {
				known, writer = c, s.newCollector()
			}
			if s.problem == nil {
				news, end = c.Collect(writer.Knows), c.OutputEnd()
			}
		})
		for err != nil && s.pause(storePause/10) {
			// The news holds once its commit is stored, unless that is rolled back.
			err = s.Read(s.ctx, func(c *core.Core) {
				if c != known {
					news = nil
				}
			})
		}
		for i := 0; err == nil && i < len(news); i++ {
			s.collectJob(writer, news[i], end)
		}
	}
}

func (s *Server) newCollector() *collect.Writer {
	return &collect.Writer{MayPublish: s.journal.Touch, StoreFound: func(job uint32, path string, length int64) error {
		return s.changeOnHold(s.ctx, func(c *core.Core) { c.FileFound(job, path, length) })
	}}
}

func (s *Server) collectJob(writer *collect.Writer, news collect.News, end int64) {
	log := output.NewReader(s.Workspace.Output(), end)
	defer log.Close()
	for problem, attempts := range writer.Write(news, log) {
		s.tell(func(c *core.Core) { c.Written(news.Job, attempts, text.Valid(problem)) })
	}
}
