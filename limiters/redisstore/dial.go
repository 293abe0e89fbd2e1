package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"sync/atomic"

	"github.com/redis/rueidis"
)

// dial connects to a server that the URL names, or that a Cluster or Sentinel has announced.
// They mostly announce addresses, which few certificates have. So a certificate will do if it
// is for the server itself, or for any of the URL's hosts.
func (a *address) dial(ctx context.Context, server string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return dialer.DialContext(ctx, a.network, server)
	}
	expecting := func(name string) (net.Conn, error) {
		named := tls.Dialer{NetDialer: dialer, Config: config.Clone()}
		named.Config.ServerName = name
		return named.DialContext(ctx, a.network, server)
	}
	if config.ServerName != "" {
		return expecting(config.ServerName)
	}
	host, _, _ := net.SplitHostPort(server)
	names := append(slices.Clone(a.hosts), host)
	if slices.Contains(a.hosts, host) {
		names = append([]string{host}, a.hosts...)
	}
	conn, err := expecting(names[0])
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		for _, name := range names {
			if wrong.Certificate.VerifyHostname(name) == nil {
				return expecting(name)
			}
		}
	}
	return conn, err
}

// socketWatch notes when a client opens a socket. It replaces a closed one without a word, and
// the server may have restarted meanwhile.
type socketWatch struct{ dialed atomic.Bool }

func (w *socketWatch) watch(option rueidis.ClientOption) rueidis.ClientOption {
	dial := option.DialCtxFn
	option.DialCtxFn = func(ctx context.Context, server string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		w.dialed.Store(true)
		return dial(ctx, server, dialer, config)
	}
	return option
}
