package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/frontend/monitor"
	"github.com/muster-hpc/muster/internal/store/workspace"
)

// A webServer serves pages to the user's browser: in the clear on loopback, and with TLS anywhere else.
type webServer struct {
	*app
	address, port, defaultPort string
}

func (a *app) webServerFlags(command *cobra.Command, defaultPort string) *webServer {
	s := &webServer{app: a, defaultPort: defaultPort}
	flags := command.Flags()
	flags.SortFlags = false
	flags.Var(into("PORT", &s.port, parsePort), "port",
		"the port, or 0 for a free one (default "+defaultPort+", or a free one if that is taken)")
	flags.StringVar(&s.address, "listen", "127.0.0.1",
		"the `ADDRESS` to listen on, as HOST or HOST:PORT; beyond loopback it serves HTTPS")
	return s
}

func parsePort(s string) (string, error) {
	if _, err := strconv.ParseUint(s, 10, 16); err != nil {
		return "", errors.New("a port is a number from 0 to 65535")
	}
	return s, nil
}

// serve prints the address to open, and returns at Ctrl-C.
func (s *webServer) serve(background context.Context, dir workspace.Dir, handler http.Handler, token string) error {
	ctx, stop := interruptible(background)
	defer stop()
	listener, host, err := s.listen()
	if err != nil {
		return usage(err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	origin := "http://" + bound.String()
	if bound.IP.IsLoopback() {
		s.suggestTunnel(bound)
	} else {
		config, err := s.tlsConfig(dir, host)
		if err != nil {
			return err
		}
		listener = tls.NewListener(listener, config)
		origin = "https://" + net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		// It would log each browser that has yet to trust the certificate.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_, _ = fmt.Fprintf(s.stdout, "%s/?token=%s\n", origin, token)
	err = server.Serve(listener)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// listen also returns the name that browsers are to use.
func (s *webServer) listen() (listener net.Listener, host string, err error) {
	host, port, err := net.SplitHostPort(s.address)
	if err != nil {
		host = strings.Trim(s.address, "[]")
	}
	portsDiffer := s.port != "" && port != "" && s.port != port
	if portsDiffer {
		return nil, "", errors.New("--port and --listen name different ports")
	}
	listener, err = s.listenOn(host, cmp.Or(s.port, port))
	if err != nil {
		return nil, "", err
	}
	if listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		host, err = os.Hostname()
	}
	return listener, host, err
}

// listenOn takes the default port, or else a free one, if the user has named none.
func (s *webServer) listenOn(host, namedPort string) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(namedPort, s.defaultPort)))
	if !errors.Is(err, syscall.EADDRINUSE) {
		return listener, err
	}
	if namedPort != "" {
		return nil, fmt.Errorf("port %s is taken: choose another, or a free one with --port 0", namedPort)
	}
	return net.Listen("tcp", net.JoinHostPort(host, "0"))
}

// tlsConfig offers no HTTP/2, over which the pages' WebSockets would not work.
func (s *webServer) tlsConfig(dir workspace.Dir, host string) (*tls.Config, error) {
	keyFile, publicFile := dir.MonitorCertificate(host)
	certificate, err := monitor.KeepCertificate(keyFile, publicFile, host)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %s: %w", host, err)
	}
	fingerprint := sha256.Sum256(certificate.Leaf.Raw)
	s.say("the certificate to trust is %s, with the SHA-256 fingerprint\n% X", publicFile, fingerprint)
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// suggestTunnel is for a user whose browser is on another machine.
func (s *webServer) suggestTunnel(bound *net.TCPAddr) {
	inAllocation := systems.Current() != nil
	overSSH := os.Getenv("SSH_CONNECTION")+os.Getenv("SSH_CLIENT")+os.Getenv("SSH_TTY") != ""
	if !inAllocation && !overSSH {
		return
	}
	jump := ""
	if inAllocation {
		jump = "-J LOGIN_NODE "
	}
	host, _ := os.Hostname()
	s.say("to reach it from your own machine, run this there, and open the address below:\nssh -N -L %d:%s %s%s@%s",
		bound.Port, bound, jump, batch.UserName(), host)
}
