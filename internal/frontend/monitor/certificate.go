package monitor

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

const (
	day = 24 * time.Hour
	// Apple's systems refuse a certificate that lasts over 825 days.
	certificateLife = 800 * day
	// A certificate is renewed this long before its end, as a monitor may run for months.
	renewalLead = 90 * day
)

// KeepCertificate returns a host's certificate from keyFile, so that whoever trusts it need not do so again. It makes
// one if there is none, or if that will soon expire. publicFile gets a copy with no key. Where the files cannot be
// written, the certificate lasts for this run.
func KeepCertificate(keyFile, publicFile, host string) (tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(keyFile, keyFile)
	if err != nil || time.Until(certificate.Leaf.NotAfter) < renewalLead {
		if !errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(keyFile)
		}
		certificate, err = createCertificate(keyFile, host)
		if err != nil {
			return certificate, err
		}
	}
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
	_ = disk.Replace(publicFile, bytes.NewReader(public), 0o600)
	return certificate, nil
}

func createCertificate(keyFile, host string) (tls.Certificate, error) {
	created, err := wire.SelfSign(serverTemplate(host))
	if err != nil {
		return tls.Certificate{}, err
	}
	// Of two monitors that start at once, both use the first's.
	_ = disk.Create(keyFile, bytes.NewReader(created))
	kept, err := tls.LoadX509KeyPair(keyFile, keyFile)
	if err == nil && time.Now().Before(kept.Leaf.NotAfter) {
		return kept, nil
	}
	return tls.X509KeyPair(created, created)
}

// serverTemplate is no authority, so a browser that trusts it trusts it for no other site.
func serverTemplate(host string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "muster monitor"},
		NotBefore:             time.Now().Add(-day),
		NotAfter:              time.Now().Add(certificateLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		// These are for a visit through `ssh -L`.
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = append(template.IPAddresses, address)
	} else {
		template.DNSNames = append(template.DNSNames, host)
	}
	return template
}
