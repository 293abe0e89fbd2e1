package main

import (
	"io"
	"log/slog"
	"net"
	"os"
	"time"
)

// notifySystemd sends a state of sd_notify(3), if the daemon runs in a unit that asks for them.
func notifySystemd(logger *slog.Logger, state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	// Go reads a leading @ as systemd does: the socket is abstract.
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second)) // fails only on a closed socket
		_, err = io.WriteString(conn, state)
	}
	if err != nil {
		logger.Warn("cannot notify systemd at $NOTIFY_SOCKET", "state", state, "error", err)
	}
}
