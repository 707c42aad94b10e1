package feed

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/taskfilter"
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
	// mostRejected is how many tasks are kept, to explain a filter that matches none.
	mostRejected = 2000
)

// TaskPage is some of a job's tasks.
type TaskPage struct {
	Tasks []view.Task
	// Columns are those that any of the target's tasks has.
	Columns []string
	// Next is the From of the next page, and More is set if there is one.
	Next uint32
	More bool
	// WhyNone explains a filter that has matched nothing, or that names what no task has.
	WhyNone string
}

// TaskQuery asks for the first tasks of a target for which an expression holds. That may be empty.
type TaskQuery struct {
	Target, Expression string
	// SortBy is a column, or "".
	SortBy     string
	Descending bool
	// From is as from_slot in pb.ListTasksRequest.
	From uint32
}

// Tasks returns a page.
func (f *Feed) Tasks(query TaskQuery) (TaskPage, error) {
	return cachedLonger(f, fmt.Sprintf("%#v", query), func(ctx context.Context) (TaskPage, int, error) {
		states, filter, err := splitFilter(query.Expression)
		if err != nil {
			return TaskPage{}, 0, err
		}
		request := &pb.ListTasksRequest{
			Target: query.Target, FromSlot: query.From, States: states, SortBy: query.SortBy, Descending: query.Descending,
		}
		if filter == nil {
			request.Limit = PageSize
		}
		page, fetched, err := f.search(ctx, request, filter)
		scanned := int(page.Next - query.From)
		return page, fetched/fetchedTasksPerBeat + scanned/scannedTasksPerBeat, err
	})
}

// leadingState matches an expression that is state == "X", alone or followed by && and no alternative.
var leadingState = lazy.Regexp(`(?i)^\s*state\s*==\s*"(waiting|running|succeeded|failed|cancelled)"\s*($|&&[^|?]*$)`)

// splitFilter returns the state that the server can select by, and the filter if that is not enough. The server passes
// over other states a hundred times faster than an expression does.
func splitFilter(expression string) (states []pb.TaskState, _ *attribute.Filter, _ error) {
	if expression == "" {
		return nil, nil, nil
	}
	if match := leadingState().FindStringSubmatch(expression); match != nil {
		state, rest := match[1], match[2]
		states = []pb.TaskState{pb.TaskState(pb.TaskState_value["TASK_STATE_"+strings.ToUpper(state)])}
		if rest == "" {
			return states, nil, nil
		}
	}
	filter, err := attribute.Parse(expression)
	return states, filter, err
}

// search fetches tasks until the page is full, there are no more, or searchTime is over. The filter may be nil.
func (f *Feed) search(
	ctx context.Context, request *pb.ListTasksRequest, filter *attribute.Filter,
) (page TaskPage, fetched int, _ error) {
	page = TaskPage{Next: request.FromSlot, More: true}
	var rejected []view.Task
	var adOf func(view.Task) classad.Ad
	began := time.Now()
	for page.More && time.Since(began) < searchTime {
		request.FromSlot = page.Next
		list, err := askEither[pbconnect.ReaderClient](
			ctx, f.Client.Server, f.Client.Stored, pbconnect.ReaderClient.ListTasks, request)
		if err != nil {
			return page, fetched, err
		}
		if filter != nil && adOf == nil {
			onTasks := taskfilter.New(filter, list.Columns)
			adOf = onTasks.Ad
			if err := onTasks.Check(); err != nil {
				page.WhyNone = err.Error()
			}
		}
		fetched += len(list.Tasks)
		page.Columns = list.Columns
		page.Next = list.NextSlot
		page.More = list.More
		for i, stored := range list.Tasks {
			task := secret.MaskFields(view.TaskOf(stored))
			if filter == nil || filter.Matches(adOf(task), began) {
				page.Tasks = append(page.Tasks, task)
			} else if len(rejected) < mostRejected {
				rejected = append(rejected, task)
			}
			if len(page.Tasks) == PageSize {
				page.Next = stored.Slot + 1
				if len(list.Places) > 0 {
					page.Next = list.Places[i] + 1
				}
				page.More = list.More || i < len(list.Tasks)-1
				return page, fetched, nil
			}
		}
	}
	if filter != nil && filter.TimedOut() {
		return page, fetched, attribute.ErrSlowPattern
	}
	rejectedAll := fetched > 0 && len(rejected) == fetched
	if rejectedAll && !page.More {
		page.WhyNone = attribute.Explain(filter, rejected, adOf, "task", time.Now())
	}
	return page, fetched, nil
}
