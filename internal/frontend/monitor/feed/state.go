package feed

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/base/secret"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/pb/pbconnect"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// probeTimeout is how long the server may take over its cheapest answer before it counts as down.
const probeTimeout = 2 * time.Second

// State is how the workspace stands. With no server it is read from the journal.
type State struct {
	view.Status
	// Stopped is set if the server is down on purpose.
	Stopped bool
	// Silence is how long a server that is there has not answered, or 0.
	Silence time.Duration
	// Now is the time that the other answers describe, which is in the past if the server is down.
	Now     time.Time
	History *pb.History
}

// State comes before the other reads of a beat, as it finds out whether there is a server to ask.
func (f *Feed) State() (State, error) {
	// The cache's context is not used, since the probe may cancel it.
	return cachedLonger(f, "state", func(context.Context) (State, int, error) {
		state, err := f.readState()
		if state.Silence > 0 {
			// The probe has outlasted the beat. Each page that has waited for it would otherwise make its own.
			return state, int(probeTimeout/Beat) + 1, err
		}
		return state, 0, err
	})
}

func (f *Feed) readState() (state State, _ error) {
	lastAnswer, errProbe := f.probeServer()
	timeout := readTimeout
	if errProbe == nil {
		timeout = 2 * probeTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := f.readStatusAndHistory(ctx, &state)
	if errProbe == nil && ctx.Err() != nil {
		// The server has fallen silent since the probe.
		lastAnswer, errProbe = f.probeServer()
		err = f.readStatusAndHistory(f.readContext(), &state)
	}
	state.Stopped = errors.Is(errProbe, workspace.ErrNoServer)
	state.Silence = f.Silence()
	state.Now = time.Now()
	if !state.Running {
		lastFact := time.Unix(0, state.History.GetLatest())
		state.Now = later(lastFact, lastAnswer)
	}
	return state, err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (f *Feed) readStatusAndHistory(ctx context.Context, state *State) (err error) {
	state.Status, err = f.Client.Status(ctx)
	if err != nil {
		return err
	}
	state.Status = secret.MaskFields(state.Status)
	state.History, err = askInsight(ctx, f, pbconnect.InsightClient.GetHistory, &pb.Empty{})
	return err
}

// probeServer returns when the server last answered, and why it has not this time. While it does not, the other
// reads go straight to the journal.
func (f *Feed) probeServer() (lastAnswer time.Time, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	asked := time.Now()
	_, err := f.probe.GetStatus(ctx, &pb.Empty{})

	f.mutex.Lock()
	defer f.mutex.Unlock()
	// A server that has died refuses at once.
	hasTimedOut := err != nil && time.Since(asked) > probeTimeout/2
	if !hasTimedOut {
		f.silentSince = time.Time{}
	} else if f.silentSince.IsZero() {
		f.silentSince = asked
	}
	wasAbsent := f.Client.Server.Absent.Swap(err != nil)
	if err == nil {
		f.lastAnswer = time.Now()
	} else if !wasAbsent {
		f.cancelReads()
		f.reads, f.cancelReads = context.WithCancel(context.Background())
	}
	return f.lastAnswer, err
}

// Silence is how long the server has left questions unanswered, in whole seconds. It is 0 if it answers, or is gone.
func (f *Feed) Silence() time.Duration {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.silentSince.IsZero() {
		return 0
	}
	return time.Since(f.silentSince).Round(time.Second)
}

// Watch probes the server for as long as some reads take long. If it has fallen silent since the beat began, that cuts
// them off.
func (f *Feed) Watch() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(probeTimeout):
				_, _ = f.probeServer()
			}
		}
	}()
	return func() { close(stopped) }
}
