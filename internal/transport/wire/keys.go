// Package wire makes the connections between muster's processes: TLS 1.3, with both ends proven by the
// workspace's keys.
package wire

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
)

const (
	serverName = "muster"
	ownerName  = "muster owner"
	pilotName  = "muster pilot %d"
)

// Credentials prove one end of a connection, and check the other.
//
// The owner's certificate is self-signed. It is the authority, the server's certificate and every client's.
// A pilot's is signed by it, and is good only for a client.
type Credentials struct {
	own       tls.Certificate
	authority *x509.Certificate
}

// ParseCredentials reads PEM: a certificate, the authority's if that is another, and a private key.
func ParseCredentials(data []byte) (*Credentials, error) {
	own, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, err
	}
	authority, err := x509.ParseCertificate(own.Certificate[len(own.Certificate)-1])
	own.Certificate = own.Certificate[:1]
	return &Credentials{own, authority}, err
}

// ReadCredentials reads the owner's key file.
func ReadCredentials(path string) (*Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	credentials, err := ParseCredentials(data)
	if err != nil {
		return nil, fmt.Errorf("the key %s is damaged: %w", path, err)
	}
	return credentials, nil
}

// OwnerCredentials reads the owner's key file, and makes it first if there is none.
func OwnerCredentials(path string) (*Credentials, error) {
	if credentials, err := ReadCredentials(path); !errors.Is(err, fs.ErrNotExist) {
		return credentials, err
	}
	data, err := SelfSigned(ownerName)
	if err != nil {
		return nil, err
	}
	if err := disk.Create(path, bytes.NewReader(data)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return ReadCredentials(path)
}

// SelfSigned makes, in PEM, a certificate and key that serve as authority, server and client.
func SelfSigned(name string) ([]byte, error) { return SelfSign(authorityTemplate(name)) }

func authorityTemplate(name string) *x509.Certificate {
	template := certificate(name)
	template.DNSNames = []string{serverName}
	template.IsCA = true
	template.BasicConstraintsValid = true
	template.MaxPathLenZero = true
	template.KeyUsage |= x509.KeyUsageCertSign
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	return template
}

// SelfSign makes, in PEM, a certificate and a new key.
func SelfSign(template *x509.Certificate) ([]byte, error) { return issue(template, nil) }

// IssuePilot makes credentials, in PEM, with which only that pilot's agents can join.
func (c *Credentials) IssuePilot(pilot uint32) ([]byte, error) {
	return issue(certificate(fmt.Sprintf(pilotName, pilot)), c)
}

// certificate returns a client's template. Its dates never matter: nodes' clocks may be far off, and the server refuses
// a pilot that has ended.
func certificate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// issue makes a new key and its certificate, which is self-signed if issuer is nil.
func issue(template *x509.Certificate, issuer *Credentials) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	parent := template
	var signer any = key
	var authority []byte
	if issuer != nil {
		parent = issuer.authority
		signer = issuer.own.PrivateKey
		authority = encodePEM("CERTIFICATE", issuer.authority.Raw)
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, signer)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encodePEM("CERTIFICATE", signed), authority, encodePEM("PRIVATE KEY", private)), err
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// TLS returns the settings for either end of a connection.
func (c *Credentials) TLS(protocols ...string) *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AddCert(c.authority)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{c.own},
		RootCAs:                trusted,
		ServerName:             serverName,
		ClientCAs:              trusted,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		NextProtos:             protocols,
		SessionTicketsDisabled: true,
	}
}

// Peer says who is at the other end of a verified connection: the owner, or a pilot.
func (c *Credentials) Peer(state *tls.ConnectionState) (pilot uint32, owner bool) {
	peer := state.PeerCertificates[0]
	if peer.Equal(c.authority) {
		return 0, true
	}
	_, _ = fmt.Sscanf(peer.Subject.CommonName, pilotName, &pilot)
	return pilot, false
}
