package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/adaptived/adaptived/bench/internal/harness"
)

const (
	mostAtOnce = 64
	reasonName = "Adaptived-Reason"
)

// callers call the daemon in every way, and count what it tells them.
type callers struct {
	testbed *testbed
	http    *http.Client
	envoy   *grpc.ClientConn
	counts  counts
}

func newCallers(bed *testbed) (*callers, error) {
	envoy, err := grpc.NewClient(bed.envoy, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	client := &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
	return &callers{testbed: bed, http: client, envoy: envoy}, err
}

func (c *callers) close() {
	c.http.CloseIdleConnections()
	c.envoy.Close()
}

// call is what one caller wants.
type call struct {
	resource, key string
	// chance is from 0 to 99, and picks among the ways that the call can go.
	chance int
}

// newCall's key is a new one half of the time, and so is the resource of an item.
func newCall(number int, random *rand.Rand) call {
	resources := []string{fmt.Sprint("/item/", number), "/plain", "/plain", "/waiting", "/slots", "/cheaper", "/shared", "/shared-slots", "/broken"}
	keys := []string{fmt.Sprint("newcomer-", number), fmt.Sprint("regular-", random.IntN(10))}
	return call{resources[random.IntN(len(resources))], keys[random.IntN(len(keys))], random.IntN(100)}
}

func (c *callers) run(ctx context.Context, rate int) error {
	ways := []func(call) error{c.allow, c.lease, c.lease, c.auth, c.proxy, c.askEnvoy}
	random := rand.New(rand.NewPCG(1, 1))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(mostAtOnce)
	pacing := every(ctx, time.Second/time.Duration(rate), func(number int) error {
		next, way := newCall(number, random), ways[random.IntN(len(ways))]
		if next.resource == "/waiting" && next.chance < 10 {
			way = c.hangUp
		}
		calls.Go(func() error { return way(next) })
		return nil
	})
	return errors.Join(pacing, calls.Wait())
}

type request struct {
	method, url, body string
	header            http.Header
	// last closes the connection, so that connections come and go.
	last bool
}

type answer struct {
	status       int
	reason, body string
}

func (c *callers) send(r request) (answer, error) {
	sent, err := http.NewRequest(r.method, r.url, strings.NewReader(r.body))
	if err != nil {
		return answer{}, err
	}
	if sent.Close = r.last; r.header != nil {
		sent.Header = r.header
	}
	response, err := c.http.Do(sent)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header.Get(reasonName), string(body)}, err
}

func (c *callers) expect(status int, r request) (answer, error) {
	a, err := c.send(r)
	if err == nil && a.status != status {
		err = fmt.Errorf("%s %s got %d, and should get %d: %.300s", r.method, r.url, a.status, status, a.body)
	}
	return a, err
}

// decide counts the decision, and fails at any answer that is not one.
func (c *callers) decide(r request, admits int) (answer, error) {
	a, err := c.send(r)
	switch {
	case err != nil:
	case a.reason == "" && a.status != admits:
		err = fmt.Errorf("%s got %d, which is no decision: %.300s", r.url, a.status, a.body)
	default:
		c.counts.decided(a.reason)
	}
	return a, err
}

func (c call) allowPath() string { return "/allow?resource=" + c.resource + "&key=" + c.key }

func (c *callers) allow(next call) error {
	_, err := c.decide(request{method: http.MethodGet, url: "http://" + c.testbed.decisions + next.allowPath(), last: next.chance < 20}, http.StatusOK)
	return err
}

func (c *callers) auth(next call) error {
	header := http.Header{"X-Forwarded-Uri": {next.resource}, "X-Api-Key": {next.key}}
	_, err := c.decide(request{method: http.MethodGet, url: "http://" + c.testbed.decisions + "/auth", header: header}, http.StatusOK)
	return err
}

func (c *callers) proxy(next call) error {
	r := request{http.MethodPost, "http://" + c.testbed.proxy + next.resource, strings.Repeat("x", 100*next.chance), http.Header{"X-Api-Key": {next.key}}, next.chance < 20}
	admits := http.StatusOK
	if next.resource == "/broken" {
		admits = http.StatusInternalServerError
	}
	a, err := c.decide(r, admits)
	if a.status == http.StatusInternalServerError {
		c.counts.add(failures)
	}
	return err
}

func (c *callers) lease(next call) error {
	a, err := c.decide(request{method: http.MethodPost, url: "http://" + c.testbed.decisions + next.allowPath() + "&lease=true"}, http.StatusOK)
	if err != nil || a.reason != "" {
		return err
	}
	var granted struct{ Lease string }
	if err := json.Unmarshal([]byte(a.body), &granted); err != nil {
		return err
	}
	if next.chance < 10 {
		c.counts.add(lostLeases)
		return nil
	}
	time.Sleep(5 * time.Millisecond)
	outcome := "success"
	if next.resource == "/broken" {
		outcome = "failure"
	}
	a, err = c.send(request{method: http.MethodPost, url: "http://" + c.testbed.decisions + "/done?lease=" + granted.Lease + "&outcome=" + outcome})
	switch {
	case err != nil:
	case a.status == http.StatusNotFound: // on a slow machine
		c.counts.add(lostLeases)
	case a.status != http.StatusNoContent:
		err = fmt.Errorf("/done got %d: %.300s", a.status, a.body)
	case outcome == "failure":
		c.counts.add(failures)
	}
	return err
}

// hangUp leaves while its call waits. It closes only the sending half of the connection,
// so it still gets the answer if the call was decided first.
func (c *callers) hangUp(next call) error {
	conn, err := net.DialTimeout("tcp", c.testbed.decisions, harness.Patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "GET "+next.allowPath()+" HTTP/1.1\r\nHost: soak\r\n\r\n")
	if err = errors.Join(err, conn.(*net.TCPConn).CloseWrite(), conn.SetDeadline(time.Now().Add(harness.Patience))); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	// A call that was shed just as its caller left is told to stay away for longer.
	if reason := response.Header.Get(reasonName); reason == "overload" && strings.HasSuffix(string(body), `"retry_after_ms":1}`) {
		c.counts.add(hangUps)
	} else {
		c.counts.decided(reason)
	}
	return err
}

func (c *callers) askEnvoy(next call) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	response, err := rls.NewRateLimitServiceClient(c.envoy).ShouldRateLimit(ctx, &rls.RateLimitRequest{
		Domain: "soak",
		Descriptors: []*ratelimit.RateLimitDescriptor{{Entries: []*ratelimit.RateLimitDescriptor_Entry{
			{Key: "resource", Value: next.resource}, {Key: "key", Value: next.key},
		}}},
	})
	if err != nil {
		return err
	}
	var reason string
	for _, header := range response.GetResponseHeadersToAdd() {
		if strings.EqualFold(header.GetKey(), reasonName) {
			reason = header.GetValue() + string(header.GetRawValue())
		}
	}
	if (reason == "") != (response.GetOverallCode() == rls.RateLimitResponse_OK) {
		return fmt.Errorf("the Envoy service answered %v with the reason %q", response.GetOverallCode(), reason)
	}
	c.counts.decided(reason)
	return nil
}
