//go:build !race

package adaptivegrpc_test

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
)

func TestAUnaryCallAllocatesOnlyItsContextAndAddress(t *testing.T) {
	l, conn := newLimiter(t, oneAtOnce()), shop{}.serve(t, nil)
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs(":authority", "shop"))
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}})
	serve, send := adaptivegrpc.UnaryServerInterceptor(l), adaptivegrpc.UnaryClientInterceptor(l)
	info := &grpc.UnaryServerInfo{FullMethod: unaryMethod}
	equal(t, "allocations in the server", testing.AllocsPerRun(1000, func() {
		_, err := serve(ctx, nil, info, func(context.Context, any) (any, error) { return nil, nil })
		must(t, err)
	}), 2)
	equal(t, "allocations in the client", testing.AllocsPerRun(1000, func() {
		must(t, send(ctx, unaryMethod, nil, nil, conn, func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }))
	}), 0)
}
