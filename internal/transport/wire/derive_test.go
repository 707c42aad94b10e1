package wire

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// A cluster's head and its clients may be different releases, built by different Go compilers.
func TestADerivedCertificateNeverChanges(t *testing.T) {
	for secret, want := range map[string]string{"one": "abf44fc5acbe95a1", "two": "117d30a68d2c6c93"} {
		derived, err := DeriveSelfSigned("muster cluster", []byte(secret))
		if got := fmt.Sprintf("%.8x", sha256.Sum256(derived)); err != nil || got != want {
			t.Errorf("%s gives %s, not %s (%v)", secret, got, want, err)
		}
	}
}
