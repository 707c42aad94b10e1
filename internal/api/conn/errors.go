package conn

import (
	"errors"
	"fmt"

	"connectrpc.com/connect"

	"github.com/muster-hpc/muster/internal/store/workspace"
)

// Errors that callers can tell apart with errors.Is.
var (
	// ErrInvalid means that the request was wrong, and that nothing was changed.
	ErrInvalid = errors.New("invalid request")
	// ErrNoServer means that the workspace has no server that answers.
	ErrNoServer = errors.New("no server is up")
)

// kindError gives an error one of the kinds above, and leaves its message alone.
type kindError struct{ cause, kind error }

func (e kindError) Error() string   { return e.cause.Error() }
func (e kindError) Unwrap() []error { return []error{e.cause, e.kind} }

// Invalid makes an error an ErrInvalid. It accepts nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return kindError{err, ErrInvalid}
}

// Invalidf formats an ErrInvalid.
func Invalidf(format string, arguments ...any) error {
	return Invalid(fmt.Errorf(format, arguments...))
}

// NotSentError means that no server could be reached, so the call certainly had no effect.
type NotSentError struct{ Err error }

func (e *NotSentError) Error() string { return e.Err.Error() }
func (e *NotSentError) Unwrap() error { return e.Err }

// StalledError means that the server cannot write its workspace. The call had no effect, and may be repeated.
type StalledError struct{ error }

// Unanswered reports whether a call failed for want of a working server, rather than by that server's own word.
func Unanswered(err error) bool {
	code := connect.CodeOf(err)
	if err == nil || code == connect.CodeUnimplemented {
		return false
	}
	return code == connect.CodeUnavailable || !connect.IsWireError(err)
}

var errOlderServer = errors.New("the workspace's server is an older muster, which cannot do this: " +
	"upgrade it with this muster's `muster down` and `muster up`")

// Cause strips the transport's wrapping from an error.
func Cause(err error) error {
	if notSent, ok := errors.AsType[*NotSentError](err); ok {
		return notSent
	}
	wrapped, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case wrapped.Code() == connect.CodeUnimplemented:
		return errOlderServer
	case wrapped.Code() == connect.CodeFailedPrecondition:
		return StalledError{wrapped.Unwrap()}
	}
	return wrapped.Unwrap()
}

func translate(err error) error {
	if connect.CodeOf(err) == connect.CodeInvalidArgument {
		return Invalid(Cause(err))
	}
	return Cause(err)
}

func (c *Client) noServer(cause error) error {
	detail := ""
	if !errors.Is(cause, workspace.ErrNoServer) {
		detail = ": " + Cause(cause).Error()
	}
	err := fmt.Errorf("no server is up for the workspace %s%s; start one with %s", c.Dir, detail, c.Dir.Command("up"))
	return kindError{err, ErrNoServer}
}
