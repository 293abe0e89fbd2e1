package adaptivehttp_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/degrade"
)

func ExampleHandler() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	handler := adaptivehttp.Handler(l, mux) // give this to http.ListenAndServe

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/hello", nil))
	fmt.Println(w.Code, w.Body, l.Status().Calls.Succeeded)
	// Output: 200 hello 1
}

// Paths that hold an id share one breaker when the route is the resource.
func ExampleWithRequest() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/recommend/{user}", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the model is down", http.StatusInternalServerError)
	})
	handler := adaptivehttp.Handler(l, mux,
		adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request {
			request := adaptivehttp.Describe(l, r)
			_, request.Resource = mux.Handler(r)
			return request
		}),
		adaptivehttp.WithFallback(degrade.Response{ContentType: "application/json", Body: "[]"}))

	var w *httptest.ResponseRecorder
	for user := range 21 {
		w = httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, fmt.Sprint("/recommend/", user), nil))
	}
	fmt.Println(w.Code, w.Body, w.Header().Get("Adaptived-Decision"), w.Header().Get("Adaptived-Reason"))
	// Output: 200 [] degrade breaker
}

func ExampleTransport() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()

	client := &http.Client{Transport: adaptivehttp.Transport(l, nil)}
	for range 2 {
		response, err := client.Get(server.URL)
		if err != nil {
			fmt.Println("not sent:", errors.Is(err, adaptive.ErrLimited))
			continue
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	// Output:
	// 429 Too Many Requests
	// not sent: true
}
