package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/paired"
)

// underGo is for what wrk cannot call. Each turn is sized by the last, to take a second.
func (bed *testbed) underGo(name string, s server, call paired.Caller) *contender {
	each := 200
	take := func() (turn, error) {
		rate, err := paired.Throughput(call, bed.connections, each)
		calls := bed.connections * each
		each = int(rate)/bed.connections + 1
		return turn{calls: float64(calls), rate: rate}, err
	}
	return &contender{name: name, server: s, warmUp: take, take: take}
}

func (bed *testbed) httpCaller(s server) paired.Caller {
	client := &fasthttp.HostClient{
		Addr: "bench", MaxConns: bed.connections, MaxIdleConnDuration: time.Hour,
		Dial: func(string) (net.Conn, error) { return net.Dial(s.network, s.address) },
	}
	url := "http://bench" + strings.TrimSuffix(allowTarget, keyMark)
	return func(context.Context) error {
		status, _, err := client.Get(nil, url+strconv.Itoa(rand.IntN(usualKeys)))
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("a call got the status %d", status)
		}
		return err
	}
}

func (bed *testbed) envoyCaller(s server) paired.Caller {
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if bed.note(err) {
		context.AfterFunc(bed.processes.Ctx, func() { _ = conn.Close() })
	}
	client := rls.NewRateLimitServiceClient(conn)
	return func(ctx context.Context) error {
		response, err := client.ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{
			Entries: []*common.RateLimitDescriptor_Entry{{Key: "resource", Value: "/api/search"}, {Key: "key", Value: "user-" + strconv.Itoa(rand.IntN(usualKeys))}},
		}}})
		if err == nil && (response.GetOverallCode() != rls.RateLimitResponse_OK || response.GetStatuses()[0].GetCurrentLimit() == nil) {
			err = fmt.Errorf("a call was refused, or met no rule: %v", response)
		}
		return err
	}
}

// spend pipelines calls to /allow, and returns how many got each status.
func (bed *testbed) spend(s server, calls int, key func(call int) int) (statuses map[int]int) {
	if bed.err != nil {
		return nil
	}
	conn, err := net.Dial(s.network, s.address)
	if !bed.note(err) {
		return nil
	}
	defer conn.Close()
	bed.processes.Members.Go(func() {
		requests := bufio.NewWriter(conn)
		format := strings.Replace(allowRequest, keyMark, "%d", 1)
		for call := range calls {
			fmt.Fprintf(requests, format, key(call))
		}
		_ = requests.Flush() // what was not sent is not answered
	})
	statuses = map[int]int{}
	var response fasthttp.Response
	for answers := bufio.NewReader(conn); calls > 0 && bed.note(conn.SetDeadline(time.Now().Add(harness.Patience))) && bed.note(response.Read(answers)); calls-- {
		statuses[response.StatusCode()]++
	}
	return statuses
}

// holding returns s once it has admitted a call for each key.
func (bed *testbed) holding(keys int, s server) server {
	if got := bed.spend(s, keys, func(call int) int { return call }); got[http.StatusOK] != keys {
		bed.note(fmt.Errorf("a call for each of %d keys got the statuses %v", keys, got))
	}
	return s
}

// limiting returns s once it has refused a spare key that is over its quota.
func (bed *testbed) limiting(name string, s server) server {
	got := bed.spend(s, 2*hourlyQuota, func(int) int { return -1 })
	if got[http.StatusOK] < hourlyQuota || got[http.StatusTooManyRequests] == 0 {
		bed.note(fmt.Errorf("%s does not apply its limit: twice a key's quota got the statuses %v", name, got))
	}
	return s
}
