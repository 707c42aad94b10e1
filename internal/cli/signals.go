package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/session"
	"github.com/muster-hpc/muster/internal/node/proc"
)

// signalError is the cause of a context that a signal has ended.
type signalError struct{ syscall.Signal }

func (s signalError) Error() string { return s.String() }

// exit ends the command with the code that a shell gives to a process that the signal has killed.
func (s signalError) exit() error { return exitError{code: 128 + int(s.Signal)} }

// exitIfSignalled turns a signalError into its exit code, and leaves other errors as they are.
func exitIfSignalled(err error) error {
	if received, ok := errors.AsType[signalError](err); ok {
		return received.exit()
	}
	return err
}

// interruptible returns a context that the next of the usual signals ends.
func interruptible(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	proc.NotifyEnd(signals)
	go func() {
		select {
		case received := <-signals:
			cancel(signalError{received.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// surviveBrokenPipe makes a write to a closed pipe fail, where it would kill the process before it has cleaned up.
// Unlike signal.Ignore, it is not inherited by the processes that this one starts.
func surviveBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// cancelAndWait returns when the target's tasks have ended, unless another signal comes.
func cancelAndWait(background context.Context, s *session.Session, target string) error {
	const timeToSend = 2 * time.Second
	ctx, stop := interruptible(s.Watching(background))
	defer stop()
	// Programs such as timeout send their signal twice, and the second must not keep the job from being cancelled.
	sending, stopSending := context.WithCancel(s.Watching(background))
	defer stopSending()
	context.AfterFunc(ctx, func() { time.AfterFunc(timeToSend, stopSending) })

	_, err := s.Cancel(sending, target)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if errors.Is(err, conn.ErrNoServer) {
		return fmt.Errorf("job %s is not cancelled: %w; then run `muster cancel %[1]s`", target, err)
	}
	if err == nil {
		_, err = s.Wait(ctx, target)
	}
	if received, ok := errors.AsType[signalError](err); ok {
		s.Abort()
		return received.exit()
	}
	return err
}
