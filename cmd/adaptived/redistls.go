package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// tlsConfig returns nil unless a flag names a file.
func (r *redisSettings) tlsConfig() (*tls.Config, error) {
	switch {
	case r.authority+r.certificate+r.key == "":
		return nil, nil
	case r.url == "":
		return nil, errors.New("--redis-ca, --redis-cert and --redis-key need --redis")
	case r.certificate == "" && r.key != "":
		return nil, errors.New("--redis-key needs --redis-cert")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.authority != "" {
		text, err := os.ReadFile(r.authority)
		if err != nil {
			return nil, fmt.Errorf("--redis-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--redis-ca: %s has no PEM certificate", r.authority)
		}
	}
	if r.certificate == "" {
		return config, nil
	}
	// The files are read for each connection, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(r.certificate, cmp.Or(r.key, r.certificate))
		if err != nil {
			return nil, fmt.Errorf("--redis-cert and --redis-key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
