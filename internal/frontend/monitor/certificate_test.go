package monitor

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/transport/wire"
)

// keep returns the certificate that a monitor would use, and checks that it can serve.
func keep(t *testing.T, folder string) *x509.Certificate {
	t.Helper()
	certificate, err := KeepCertificate(filepath.Join(folder, "pem"), filepath.Join(folder, "crt"), "login1")
	if err != nil {
		t.Fatal(err)
	}
	leaf := certificate.Leaf
	canServe := leaf.VerifyHostname("login1") == nil && time.Until(leaf.NotAfter) >= 365*day
	if !canServe || leaf.IsCA {
		t.Fatalf("it is for %v until %v; an authority: %t", leaf.DNSNames, leaf.NotAfter, leaf.IsCA)
	}
	return leaf
}

func TestACertificateIsReplacedOnlyIfItCannotServe(t *testing.T) {
	template := serverTemplate("login1")
	template.NotAfter = time.Now().Add(day)
	expiring, err := wire.SelfSign(template)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{"expiring": expiring, "damaged": expiring[:100]} {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, "pem"), content, 0o600); err != nil {
			t.Fatal(err)
		}
		first, second := keep(t, folder), keep(t, folder)
		if !first.Equal(second) {
			t.Errorf("what took the place of the %s one was not kept", name)
		}
	}
}

func TestACertificateThatCannotBeStoredLastsForOneRun(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "absent")
	first, second := keep(t, folder), keep(t, folder)
	if first.Equal(second) {
		t.Error("two runs have one certificate")
	}
}
