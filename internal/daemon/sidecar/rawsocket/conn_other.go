//go:build !linux

package rawsocket

import "net"

func wrap(conn net.Conn) net.Conn { return conn }
