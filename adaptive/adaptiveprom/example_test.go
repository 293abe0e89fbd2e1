package adaptiveprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveprom"
)

func Example() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(adaptiveprom.NewCollector(l))

	if d, err := l.Admit(context.Background(), adaptive.Request{Resource: "/search"}); err == nil {
		d.Done(adaptive.Success)
	}
	printSeries(registry, "adaptived_completed_total")
	// Output:
	// adaptived_completed_total{outcome="failure"} 0
	// adaptived_completed_total{outcome="ignored"} 0
	// adaptived_completed_total{outcome="success"} 1
}

func ExampleNewCollector_severalLimiters() {
	registry := prometheus.NewRegistry()
	for name, mode := range map[string]adaptive.Mode{"api": adaptive.Adaptive, "jobs": adaptive.Strict} {
		l, err := adaptive.New(adaptive.WithMode(mode))
		if err != nil {
			panic(err)
		}
		defer l.Close()
		prometheus.WrapRegistererWith(prometheus.Labels{"limiter": name}, registry).MustRegister(adaptiveprom.NewCollector(l))
	}
	printSeries(registry, "adaptived_mode")
	// Output:
	// adaptived_mode{limiter="api",mode="adaptive"} 1
	// adaptived_mode{limiter="jobs",mode="strict"} 1
}

func printSeries(registry *prometheus.Registry, name string) {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, name) {
			fmt.Print(line)
		}
	}
}
