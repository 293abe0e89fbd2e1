package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

const (
	dialTimeout = 2 * time.Second
	bufferBytes = 32 << 10
	maxNodes    = 1_000_000
)

// address is a parsed URL.
type address struct {
	// name is the URL without its credentials.
	name   string
	client rueidis.ClientOption
	// network is tcp or unix, and hosts are those that the URL names.
	network string
	hosts   []string
	// nodes is how many to assume until Redis has said.
	nodes int
}

// badURL quotes nothing, since any part of a malformed URL may be the password.
func badURL(cause string) error {
	return fmt.Errorf("%w: the Redis URL %s; write redis://HOST[:PORT][/DB], or rediss:// for TLS, "+
		"with any USER:PASSWORD@ percent-encoded before the host", ratelimit.ErrInvalidSetting, cause)
}

func parseAddress(text string, s *settings) (address, error) {
	u, err := url.Parse(text)
	if err != nil {
		return address{}, badURL("is malformed")
	}
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys", "unix"}, u.Scheme):
		return address{}, badURL("has no known scheme")
	case err != nil || strings.Contains(text, "#") || strings.Contains(u.Path+u.RawQuery, "@"):
		return address{}, badURL("has a stray character")
	case u.Scheme == "unix" && u.Path == "" || u.Scheme != "unix" && u.Hostname() == "":
		return address{}, badURL("names no server")
	}
	parameters := []string{"addr", "master_set", "sentinel_username", "sentinel_password", "db", "skip_verify", "nodes"}
	for name := range query {
		if !slices.Contains(parameters, name) {
			return address{}, badURL("has a parameter other than " + strings.Join(parameters, ", "))
		}
	}
	o, err := rueidis.ParseURL(text)
	if err != nil || o.SelectDB < 0 {
		return address{}, badURL("has a bad database number or skip_verify")
	}
	nodes, err := strconv.Atoi(cmp.Or(query.Get("nodes"), "1"))
	if err != nil || nodes < 1 || nodes > maxNodes {
		return address{}, badURL(fmt.Sprintf("has nodes outside 1 to %d", maxNodes))
	}

	a := address{nodes: nodes, network: "tcp"}
	if u.Scheme == "unix" {
		a.network = "unix"
	}
	for _, server := range o.InitAddress {
		host, _, _ := net.SplitHostPort(server)
		a.hosts = append(a.hosts, host)
	}
	skipVerify := false
	if o.TLSConfig != nil {
		o.TLSConfig.ServerName, skipVerify = "", o.TLSConfig.InsecureSkipVerify
	}
	if o.TLSConfig = cmp.Or(s.tls, o.TLSConfig).Clone(); skipVerify {
		o.TLSConfig.InsecureSkipVerify = true
	}
	if u.Scheme == "unix" {
		o.TLSConfig = nil
	}
	o.DialCtxFn = a.dial
	o.Dialer = net.Dialer{Timeout: max(dialTimeout, s.timeout)}
	o.ConnWriteTimeout = s.backgroundTimeout()
	o.DisableCache, o.DisableRetry = true, true
	// Only one batch is in flight at a time, so one socket to each server is enough.
	o.PipelineMultiplex = -1
	o.ReadBufferEachConn, o.WriteBufferEachConn = bufferBytes, bufferBytes
	o.Sentinel.Dialer, o.Sentinel.TLSConfig = o.Dialer, o.TLSConfig
	o.Sentinel.Username, o.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	o.Sentinel.TopologyRefreshInterval = 2 * time.Second

	query.Del("sentinel_username")
	query.Del("sentinel_password")
	u.User, u.RawQuery = nil, strings.ReplaceAll(query.Encode(), "%3A", ":")
	a.name, a.client = u.String(), o
	return a, nil
}

// describe returns err's text without the passwords, which a server may quote back.
func (a *address) describe(err error) string {
	text := err.Error()
	for _, password := range []string{a.client.Password, a.client.Sentinel.Password} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	// A server that wants a certificate often hangs up before its reason can be read.
	hungUp := errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF) || strings.Contains(text, "remote error: tls")
	if c := a.client.TLSConfig; hungUp && c != nil && len(c.Certificates) == 0 && c.GetClientCertificate == nil {
		text += "; if the server wants a client certificate, give --redis-cert (in Go, WithTLS)"
	}
	return text
}
