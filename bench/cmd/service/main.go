// Command service runs one scenario's model service behind one kind of limiter, for
// the overload command. Each replica has a limiter and an address of its own. It
// prints the addresses on one line, and serves until it is killed.
//
// Linking aegis and go-zero starts their CPU samplers behind every limiter. They
// take about 0.3% of a core, too little to warrant a program for each.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

type settings struct {
	scenario    string
	limiter     string
	daemon      string
	statusEvery time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.scenario, "scenario", "pool-surge", "whose service to run")
	flag.StringVar(&s.limiter, "limiter", string(contender.None), "what guards it")
	flag.StringVar(&s.daemon, "daemon", "", "the daemon's `address`, for the limiters that ask one")
	flag.DurationVar(&s.statusEvery, "status-every", 0, "print our limiter's status as a line of JSON this often")
	flag.Parse()
	log.Fatal(serve(s))
}

func serve(s settings) error {
	played, ok := scenario.Named(s.scenario)
	if !ok {
		return fmt.Errorf("-scenario is %q: see overload -help for the names", s.scenario)
	}
	service, failed := model.New(played), make(chan error)
	var addresses []string
	for range played.WithDefaults().Replicas {
		handler, err := guard(s, service)
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		go func() { failed <- newServer(handler).Serve(listener) }()
		addresses = append(addresses, listener.Addr().String())
		s.statusEvery = 0 // the first replica's status stands for all
	}
	fmt.Println(strings.Join(addresses, " "))
	return <-failed
}

func guard(s settings, next http.Handler) (http.Handler, error) {
	limiter := contender.Limiter(s.limiter)
	switch limiter {
	case contender.None, contender.DaemonProxy:
		return next, nil
	case contender.Ours:
		return ours(next, s.statusEvery)
	case contender.Aegis:
		return aegis(next), nil
	case contender.GoZero:
		return goZero(next), nil
	case contender.Failsafe:
		return failsafe(next), nil
	case contender.Vegas:
		return vegas(next), nil
	case contender.Gradient2:
		return gradient2(next)
	case contender.DaemonLease, contender.DaemonWatch:
		return newSidecar(s.daemon, limiter == contender.DaemonLease, next), nil
	}
	if limit, ok := limiter.Fixed(); ok {
		return fixed(limit, next), nil
	}
	return nil, fmt.Errorf("-limiter is %q: give one of %v, or fixed-N", limiter, contender.All())
}

func fixed(limit int, next http.Handler) http.Handler {
	slots := make(chan struct{}, limit)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

// serveForStatus calls next and returns the status that it answered with.
func serveForStatus(next http.Handler, w http.ResponseWriter, r *http.Request) int {
	recorder := statusRecorder{ResponseWriter: w, status: http.StatusOK}
	next.ServeHTTP(&recorder, r)
	return recorder.status
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

// Unwrap lets a stream flush.
func (s *statusRecorder) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *statusRecorder) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}
