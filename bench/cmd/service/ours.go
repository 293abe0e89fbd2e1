package main

import (
	"cmp"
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
	return adaptivehttp.Handler(l, next, adaptivehttp.WithRequest(describe)), nil
}

// describe trusts the headers, since only the generator calls.
func describe(r *http.Request) adaptive.Request {
	request := adaptivehttp.DefaultRequest(r)
	request.Key = cmp.Or(r.Header.Get(loadgen.KeyHeader), request.Key)
	if text := r.Header.Get(loadgen.PriorityHeader); text != "" {
		priority, _ := strconv.ParseInt(text, 10, 8)
		request.Priority = adaptive.Priority(priority)
	}
	return request
}
