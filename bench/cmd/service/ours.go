package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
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
	return adaptivehttp.Handler(l, next), nil
}
