package wire

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"math/big"
	"slices"
)

// DeriveSelfSigned is SelfSigned, except that all who know a long, random secret get the very same bytes.
func DeriveSelfSigned(name string, secret []byte) ([]byte, error) {
	scalar, err := hkdf.Key(sha256.New, secret, nil, name, 32)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return nil, err
	}
	template := authorityTemplate(name)
	// Go would choose these, and not alike in each release.
	template.SerialNumber = big.NewInt(1)
	template.SubjectKeyId = []byte{1}
	// With no source of randomness, the signature follows RFC 6979.
	signed, err := x509.CreateCertificate(nil, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encodePEM("CERTIFICATE", signed), encodePEM("PRIVATE KEY", private)), err
}
