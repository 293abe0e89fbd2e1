package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// ours lasts as long as the process. It prints its status on a timer because an
// overloaded service would answer a request for it late.
func ours(next http.Handler, statusEvery time.Duration) (http.Handler, error) {
	l, err := adaptive.New()
	if err != nil {
		return nil, err
	}
	if statusEvery > 0 {
		go func() {
			for range time.Tick(statusEvery) {
				if err := json.NewEncoder(os.Stdout).Encode(l.Status()); err != nil {
					log.Fatal(err)
				}
			}
		}()
	}
	return adaptivehttp.Handler(l, next, adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request { return describe(l, r) })), nil
}

// describe trusts the priority header, since only the generator calls.
func describe(l *adaptive.Limiter, r *http.Request) adaptive.Request {
	request := adaptivehttp.Describe(l, r)
	if text := r.Header.Get(loadgen.PriorityHeader); text != "" {
		priority, _ := strconv.ParseInt(text, 10, 8)
		request.Priority = adaptive.Priority(priority)
	}
	return request
}
