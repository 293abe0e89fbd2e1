package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Certificate returns a file with a new key, and a certificate for that name or
// address which is its own authority.
func Certificate(t testing.TB, host string) (file string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	file = filepath.Join(t.TempDir(), "certificate.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	check(t, os.WriteFile(file, text, 0o600))
	return file
}

// TLS returns the settings for a TLS port with a [Certificate], which clients must present too.
func TLS(file string) []string {
	return []string{"tls-port PORT", "tls-cert-file " + file, "tls-key-file " + file, "tls-ca-cert-file " + file}
}

// TLSPort is the port that [TLS] has opened.
func (s *Server) TLSPort() string {
	s.t.Helper()
	return strings.Fields(s.Do("CONFIG", "GET", "tls-port"))[1]
}
