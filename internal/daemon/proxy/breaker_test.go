package proxy

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

func TestTheFallbackAnswersForARouteThatHangs(t *testing.T) {
	// Under a rule, a call outlasts its client.
	for _, rules := range [][]adaptive.Rule{nil, {{Name: "r", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(100)}}} {
		for patience, want := range map[time.Duration]int{time.Second: 3, 100 * time.Millisecond: 0} {
			synctest.Test(t, func(t *testing.T) {
				policy := adaptive.Policy{Rules: rules, Resources: []adaptive.Resource{{Match: []string{"/feed"}, Fallback: &degrade.Response{Body: "[]"}}}}
				policy.Resources[0].Breaker.MinRequests = 5
				r := newPipedRig(t, hang, withPolicy(policy))
				answered := 0
				for range 8 {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					if response, err := r.client.Do(r.request(http.MethodGet, "/feed", nil).WithContext(ctx)); err == nil {
						response.Body.Close()
						if response.StatusCode == http.StatusOK {
							answered++
						}
					}
					cancel()
					synctest.Wait()
				}
				if answered != want {
					t.Errorf("with %d rules and clients that leave after %v the fallback answered %d, want %d", len(rules), patience, answered, want)
				}
				time.Sleep(2 * time.Minute)
			})
		}
	}
}
