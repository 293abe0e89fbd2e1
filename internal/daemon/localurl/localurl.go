// Package localurl tells a person how to reach a listener from its own machine.
package localurl

import (
	"net"
	"strconv"
	"strings"
)

// Of returns the URL of an HTTP listener, with no path. That of a Unix socket is "unix:PATH:".
func Of(address net.Addr) string {
	tcp, isTCP := address.(*net.TCPAddr)
	switch {
	case !isTCP:
		return "unix:" + address.String() + ":"
	case tcp.IP.IsUnspecified():
		return "http://127.0.0.1:" + strconv.Itoa(tcp.Port)
	}
	return "http://" + tcp.String()
}

// Curl returns a shell command that gets target, a path and query, from an HTTP listener.
func Curl(address net.Addr, target string) string {
	if address.Network() == "unix" {
		return "curl -i --unix-socket " + quote(address.String()) + " " + quote("http://localhost"+target)
	}
	return "curl -i " + quote(Of(address)+target)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
