package main

import (
	"fmt"
	"net/http"
	"syscall"
	"time"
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
  - {name: places, match: {resource: /places}, algorithm: concurrency, limit: 3}
  - {name: cheaper, match: {resource: /cheaper}, limit: 5/s, on_limit: degrade}
  - {name: shared, match: {resource: /shared*}, per: [key], limit: 20/m, shared: true}
  - {name: shared-places, match: {resource: /shared-places}, algorithm: concurrency, limit: 3, shared: true}
resources:
  - {match: /cheaper, fallback: {body: cheaper}}
  - {match: /item/%[4]d*, isolate: true}
`, version, algorithms[version%len(algorithms)], 300+version%7*20, version%10)
}

// reload gives every third turn a bad file, and every other a SIGHUP. It waits
// for the daemon to take note, so that no file goes unseen.
func (c *callers) reload(turn int) error {
	text, kind, successful := goodPolicy(turn+1), goodReloads, 1.0
	if turn%3 == 1 {
		text, kind, successful = fmt.Sprintf("rules: [{name: bad, limit: %d/fortnight}]", turn), badReloads, 0
	}
	before, err := c.scrape()
	if err == nil {
		err = c.rig.writePolicy(text)
	}
	if err == nil && turn%2 == 0 {
		err = c.rig.daemon.Process.Signal(syscall.SIGHUP)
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
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		time.Sleep(time.Second)
		if s, err := c.scrape(); err != nil || holds(s) {
			return err
		}
	}
	return fmt.Errorf("waited %v in vain until %s", patience, what)
}

func (c *callers) tune(turn int) error {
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
	step := steps[turn%len(steps)]
	_, err := c.expect(step.status, request{method: step.method, url: "http://" + c.rig.admin + "/tuning", body: step.body})
	return err
}

// upsetRedis kills Redis, and starts it empty once the daemon has missed it.
func (c *callers) upsetRedis(int) error {
	c.rig.redis.Stop()
	c.counts.add(redisRestarts)
	if err := c.await("Redis is missed", func(s scrape) bool { return s.sum("redis_up") == 0 }); err != nil {
		return err
	}
	if err := c.rig.startRedis(); err != nil {
		return err
	}
	return c.await("Redis is found again", func(s scrape) bool { return s.sum("redis_up") == 1 })
}

// look reads the pages that a person or a probe would.
func (c *callers) look(turn int) error {
	admin := "http://" + c.rig.admin
	pages := []string{admin + "/", admin + "/status", admin + "/live", admin + "/explain?resource=/shared&key=regular-1",
		admin + "/healthz", "http://" + c.rig.decisions + "/healthz"}
	_, err := c.expect(http.StatusOK, request{method: http.MethodGet, url: pages[turn%len(pages)]})
	return err
}
