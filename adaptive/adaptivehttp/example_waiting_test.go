package adaptivehttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

// A batch job fetches 200 items from an API that does not say what its limit is.
func ExampleWithWaiting() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	hidden := rate.NewLimiter(500, 20)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !hidden.Allow() {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer api.Close()

	client := &http.Client{Transport: adaptivehttp.Transport(l, nil, adaptivehttp.WithWaiting())}

	fetch := func(url string) error {
		for {
			response, err := client.Get(url) // waits for its turn
			if err != nil {
				return err
			}
			response.Body.Close()
			if response.StatusCode != http.StatusTooManyRequests {
				return nil
			}
		}
	}

	var fetched atomic.Int64
	var workers sync.WaitGroup
	for id := range 200 {
		workers.Go(func() {
			if fetch(fmt.Sprint(api.URL, "/items/", id)) == nil {
				fetched.Add(1)
			}
		})
	}
	workers.Wait()
	fmt.Println(fetched.Load(), "fetched")
	// Output: 200 fetched
}
