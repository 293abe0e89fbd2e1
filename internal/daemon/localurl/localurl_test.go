package localurl

import (
	"net"
	"testing"
)

func TestCurl(t *testing.T) {
	for address, want := range map[net.Addr]string{
		&net.TCPAddr{IP: net.IPv6unspecified, Port: 80}:      `curl -i 'http://127.0.0.1:80/a?b&c'`,
		&net.TCPAddr{IP: net.IPv6loopback, Port: 80}:         `curl -i 'http://[::1]:80/a?b&c'`,
		&net.UnixAddr{Net: "unix", Name: "/run/it's a.sock"}: `curl -i --unix-socket '/run/it'\''s a.sock' 'http://localhost/a?b&c'`,
	} {
		if got := Curl(address, "/a?b&c"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
