package main

import (
	"context"
	"net"
	"net/http"
)

type connKey struct{}

// newServer closes a connection as soon as its client hangs up. net/http would keep it
// until the handler returns, and a retry storm queues more abandoned calls than a
// process may have open files.
func newServer(next http.Handler) *http.Server {
	return &http.Server{
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn := r.Context().Value(connKey{}).(net.Conn)
			stop := context.AfterFunc(r.Context(), func() { conn.Close() })
			defer stop()
			next.ServeHTTP(w, r)
		}),
	}
}
