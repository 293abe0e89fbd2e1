package adaptivegrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
)

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	l, err := adaptive.New(adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{
		Name:  "checks",
		Match: adaptive.Match{Resource: []string{"/grpc.health.v1.Health/Check"}},
		Per:   []string{"key"},
		Limit: adaptive.Per(2, time.Hour),
	}}}))
	if err != nil {
		log.Panic(err)
	}
	defer l.Close()

	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(l)),
		grpc.ChainStreamInterceptor(adaptivegrpc.StreamServerInterceptor(l)),
	)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	for range 3 {
		_, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{})
		fmt.Println(status.Code(err))
	}
	// Output:
	// OK
	// OK
	// ResourceExhausted
}
