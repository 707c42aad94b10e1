package framework

import (
	"bytes"
	"crypto/tls"
	"path/filepath"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/muster-hpc/muster/internal/base/disk"
	"github.com/muster-hpc/muster/internal/transport/wire"
)

// storePassword is no secret: Java insists on one, and Spark puts it in executors' command lines. The file is private.
const storePassword = "muster"

func (spark) Certificate(secret []byte) ([]byte, error) {
	return wire.DeriveSelfSigned("muster cluster", secret)
}

// protectPages returns the settings with which the master's, workers' and drivers' pages ask for the cluster's
// certificate. Each keeps a port without TLS, which only redirects.
func (s spark) protectPages(l Location) (settings string, err error) {
	store := filepath.Join(l.Folder, "spark.p12")
	for _, namespace := range []string{"spark.ssl.standalone.", "spark.ssl.ui."} {
		// What is left out here would be inherited from the user's spark.ssl settings.
		for _, setting := range [][2]string{
			{"enabled", "true"}, {"needClientAuth", "true"}, {"protocol", "TLSv1.3"},
			{"enabledAlgorithms", "TLS_AES_128_GCM_SHA256"},
			{"keyStore", store}, {"keyStoreType", "PKCS12"},
			{"keyStorePassword", storePassword}, {"keyPassword", storePassword},
			{"trustStore", store}, {"trustStoreType", "PKCS12"}, {"trustStorePassword", storePassword},
		} {
			settings += property(namespace+setting[0], setting[1])
		}
	}
	// The master has no certificate to show to the pages that it would pass on.
	settings += property("spark.ui.reverseProxy", "false")
	return settings, s.writeKeyStore(store, l.Secret)
}

func (s spark) writeKeyStore(path string, secret []byte) error {
	certificate, err := s.Certificate(secret)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, certificate)
	if err != nil {
		return err
	}
	// Every Java reads this encoding.
	store, err := pkcs12.LegacyDES.Encode(pair.PrivateKey, pair.Leaf, nil, storePassword)
	if err != nil {
		return err
	}
	return disk.Replace(path, bytes.NewReader(store), 0o600)
}
