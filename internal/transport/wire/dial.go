package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const dialTimeout = 5 * time.Second

// UnreachableError says what went wrong at each of a server's addresses.
type UnreachableError struct{ Failures []string }

func (e *UnreachableError) Error() string {
	if len(e.Failures) == 0 {
		return "the server listens only on its own host"
	}
	return "no address of the server answered (" + strings.Join(e.Failures, "; ") + ")"
}

// Dial tries all addresses at once, and returns the first that completes a handshake with the right key.
func Dial(ctx context.Context, addresses []string, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	winner := make(chan net.Conn)
	failed := make(chan string, len(addresses))
	for _, address := range addresses {
		go func() {
			if err := dialOne(ctx, address, config, winner); err != nil {
				failed <- fmt.Sprintf("%s: %s", address, describe(err))
			}
		}()
	}
	var failures []string
	for range addresses {
		select {
		case conn := <-winner:
			return conn, nil
		case failure := <-failed:
			failures = append(failures, failure)
		}
	}
	slices.Sort(failures)
	return nil, &UnreachableError{failures}
}

// dialOne hands over its connection, or closes it if another has won.
func dialOne(ctx context.Context, address string, config *tls.Config, winner chan<- net.Conn) error {
	dialer := tls.Dialer{Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	select {
	case winner <- conn:
		return nil
	case <-ctx.Done():
		_ = conn.Close()
		return ctx.Err()
	}
}

func describe(err error) string {
	if _, wrongKey := errors.AsType[*tls.CertificateVerificationError](err); wrongKey {
		return "it is not this workspace's server"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err.Error()
	}
	return err.Error()
}
