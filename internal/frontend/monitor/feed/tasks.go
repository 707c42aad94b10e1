package feed

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/internal/base/lazy"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/attribute"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
)

const (
	// PageSize is the rows of a list.
	PageSize = 50
	// searchTime is how long one page of tasks is looked for.
	searchTime = 400 * time.Millisecond
)

// TaskPage is some of a job's tasks.
type TaskPage struct {
	Tasks []view.Task
	// Next is how many of the job's tasks have been passed, and More is set if that is not all.
	Next uint32
	More bool
	// WhyNone explains a filter that has matched nothing.
	WhyNone string
}

var leadingState = lazy.Regexp(`(?i)^\s*state\s*==\s*"(waiting|running|succeeded|failed|cancelled)"\s*($|&&[^|?]*$)`)

// Tasks returns the first tasks, from a position on, for which an expression holds. It may be empty.
func (f *Feed) Tasks(job int, expression string, from uint32) (TaskPage, error) {
	return Shared(f, fmt.Sprint("tasks", job, from, " ", expression), func(ctx context.Context) (page TaskPage, _ time.Duration, err error) {
		request := &pb.ListTasksRequest{Target: fmt.Sprint(job), FromSlot: from, Limit: PageSize}
		var filter *attribute.Filter
		match := leadingState().FindStringSubmatch(expression)
		// The server passes over other states a hundred times faster than an expression does.
		if match != nil {
			request.States = []pb.TaskState{pb.TaskState(pb.TaskState_value["TASK_STATE_"+strings.ToUpper(match[1])])}
		}
		if expression != "" && (match == nil || match[2] != "") {
			if filter, err = attribute.Parse(expression); err != nil {
				return page, 0, err
			}
			request.Limit = 0
		}
		read, err := f.search(ctx, request, filter, &page)
		return page, restAfter(read, 1000) + restAfter(int(page.Next-from), 4*cheapTasks), err
	})
}

func (f *Feed) search(ctx context.Context, request *pb.ListTasksRequest, filter *attribute.Filter, page *TaskPage) (read int, _ error) {
	var rejected []view.Task
	page.Next, page.More = request.FromSlot, true
	for began := time.Now(); page.More && time.Since(began) < searchTime; request.FromSlot = page.Next {
		list, err := fallBack[pbconnect.ReaderClient](ctx, f.Client.Server, f.Client.Stored, pbconnect.ReaderClient.ListTasks, request)
		if err != nil {
			return read, err
		}
		read, page.Next, page.More = read+len(list.Tasks), list.NextSlot, list.More
		for i, stored := range list.Tasks {
			task := secret.MaskFields(view.TaskOf(stored))
			if filter == nil || filter.Matches(attribute.Listed(task), began) {
				page.Tasks = append(page.Tasks, task)
			} else if len(rejected) < 2000 {
				rejected = append(rejected, task)
			}
			if len(page.Tasks) == PageSize {
				page.Next, page.More = stored.Slot+1, list.More || i < len(list.Tasks)-1
				return read, nil
			}
		}
	}
	if filter != nil && filter.TimedOut() {
		return read, attribute.ErrSlowPattern
	}
	if len(page.Tasks) == 0 && read > 0 && len(rejected) == read && !page.More {
		page.WhyNone = attribute.Explain(filter, rejected, func(t view.Task) classad.Ad { return attribute.Listed(t) }, "task", time.Now())
	}
	return read, nil
}
