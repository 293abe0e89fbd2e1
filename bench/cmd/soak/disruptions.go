package main

import (
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/bench/internal/harness"
)

// goodPolicy changes a limit, an algorithm, a rule's name and an isolated resource with each version.
func goodPolicy(version int) string {
	algorithms := []string{"token_bucket", "sliding_window", "fixed_window"}
	return fmt.Sprintf(`
identify: {key: {header: X-Api-Key}}
rules:
  - {name: per-key, per: [key], algorithm: %[2]s, limit: %[3]d/m}
  - {name: daily, per: [key], limit: 1000000/day}
  - {name: passing-%[1]d, match: {resource: /item/*}, per: [resource], limit: 5/m, on_limit: shadow}
  - {name: waiting, match: {resource: /waiting}, algorithm: leaky_bucket, limit: 15/s, burst: 10, on_limit: wait, max_wait: 500ms}
  - {name: slots, match: {resource: /slots}, algorithm: concurrency, limit: 3}
  - {name: cheaper, match: {resource: /cheaper}, limit: 5/s, on_limit: degrade}
  - {name: shared, match: {resource: /shared*}, per: [key], limit: 20/m, shared: true}
  - {name: shared-slots, match: {resource: /shared-slots}, algorithm: concurrency, limit: 3, shared: true}
resources:
  - {match: /cheaper, fallback: {body: cheaper}}
  - {match: /item/%[4]d*, isolate: true}
`, version, algorithms[version%len(algorithms)], 300+version%7*20, version%10)
}

// reload gives every third round a bad file, and every other a SIGHUP. It waits
// for the daemon to take note, so that no file goes unseen.
func (c *callers) reload(round int) error {
	text, kind, successful := goodPolicy(round+1), goodReloads, 1.0
	if round%3 == 1 {
		text, kind, successful = fmt.Sprintf("rules: [{name: bad, limit: %d/fortnight}]", round), badReloads, 0
	}
	before, err := c.scrape()
	if err == nil {
		err = c.testbed.writePolicy(text)
	}
	if err == nil && round%2 == 0 {
		err = c.testbed.daemon.Process.Signal(syscall.SIGHUP)
	}
	if err != nil {
		return err
	}
	c.counts.add(kind)
	return c.await("the policy file is read", func(s scrape) bool {
		return s.reloads() > before.reloads() && s.sum("policy_last_reload_successful") == successful
	})
}

func (c *callers) await(what string, holds func(scrape) bool) error {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); {
		time.Sleep(time.Second)
		if s, err := c.scrape(); err != nil || holds(s) {
			return err
		}
	}
	return fmt.Errorf("waited %v in vain until %s", harness.Patience, what)
}

func (c *callers) tune(round int) error {
	steps := []struct {
		method, body string
		status       int
	}{
		{http.MethodPut, `{"mode":"strict","max_qps":50,"ttl":"1s"}`, http.StatusOK},
		{http.MethodPut, `{"alpha":0.5,"beta":2}`, http.StatusOK},
		{http.MethodPut, `{"mode":"lenient"}`, http.StatusOK},
		{http.MethodPut, `{"alpha":7}`, http.StatusBadRequest},
		{http.MethodPut, `{"mode":"observe","ttl":"500ms"}`, http.StatusOK},
		{http.MethodDelete, "", http.StatusOK},
		{http.MethodGet, "", http.StatusOK},
	}
	step := steps[round%len(steps)]
	_, err := c.expect(step.status, request{method: step.method, url: "http://" + c.testbed.admin + "/tuning", body: step.body})
	return err
}

// restartRedis kills Redis, and starts it empty once the daemon has missed it.
func (c *callers) restartRedis(int) error {
	c.testbed.redis.Stop()
	c.counts.add(redisRestarts)
	if err := c.await("Redis is missed", func(s scrape) bool { return s.sum("redis_up") == 0 }); err != nil {
		return err
	}
	if err := c.testbed.startRedis(); err != nil {
		return err
	}
	return c.await("Redis is found again", func(s scrape) bool { return s.sum("redis_up") == 1 })
}

// readPages reads the pages that a person or a probe would.
func (c *callers) readPages(round int) error {
	admin := "http://" + c.testbed.admin
	pages := []string{admin + "/", admin + "/status", admin + "/live", admin + "/explain?resource=/shared&key=regular-1",
		admin + "/healthz", "http://" + c.testbed.decisions + "/healthz"}
	_, err := c.expect(http.StatusOK, request{method: http.MethodGet, url: pages[round%len(pages)]})
	return err
}
