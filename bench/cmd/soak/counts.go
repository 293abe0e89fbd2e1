package main

import (
	"maps"
	"sync"
)

// event is something that the callers count.
type event string

const (
	admissions    event = "admitted"
	failures      event = "failed"
	lostLeases    event = "leases abandoned"
	hangUps       event = "callers that hung up while waiting"
	goodReloads   event = "good reloads"
	badReloads    event = "bad reloads"
	redisRestarts event = "Redis restarts"
)

func refusals(reason string) event { return event("refused: " + reason) }

type counts struct {
	mu sync.Mutex
	of map[event]float64
}

func (c *counts) add(e event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.of == nil {
		c.of = map[event]float64{}
	}
	c.of[e]++
}

// decided counts a refusal for reason, or an admission if reason is empty.
func (c *counts) decided(reason string) {
	if reason == "" {
		c.add(admissions)
	} else {
		c.add(refusals(reason))
	}
}

func (c *counts) all() map[event]float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.of)
}
