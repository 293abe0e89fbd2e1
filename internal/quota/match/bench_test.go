package match_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// A shape is a way to write many selectors, with a call that fits the i-th.
type shape struct {
	name     string
	selector func(i int) match.Selector
	call     func(i int) call
}

func (s shape) selectors(n int) []match.Selector {
	selectors := make([]match.Selector, n)
	for i := range selectors {
		selectors[i] = s.selector(i)
	}
	return selectors
}

// number writes i in place of the # in form.
func number(form string, i int) string { return strings.Replace(form, "#", strconv.Itoa(i), 1) }

func numbered(form string, from, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = number(form, from+i)
	}
	return list
}

func one(form string, i int) []string { return numbered(form, i, 1) }

func shapes() []shape {
	type sel = match.Selector
	type labels = map[string][]string
	path := func(name, pattern, text string) shape {
		return shape{name, func(i int) sel { return sel{Resource: one(pattern, i)} }, func(i int) call { return call{resource: number(text, i)} }}
	}
	tenant := func(resource string, i int) call {
		return call{resource: resource, labels: []label{{"plan", "free"}, {"tenant", number("t#", i)}}}
	}
	all := []shape{
		path("exact", "/api/v1/items#", "/api/v1/items#"),
		path("prefix", "/svc#/*", "/svc#/users/42"),
		path("suffix", "*.ext#", "/static/img/logo.ext#"),
		path("end", "/api/*/items#", "/api/v1/items#"),
		path("middle", "/api/*/t#/*", "/api/v1/t#/users/42"),
		path("anywhere", "*tenant#*", "/api/v1/tenant#/users"),
		{
			"keys",
			func(i int) sel { return sel{Resource: []string{"/api/*"}, Key: one("user-#", i)} },
			func(i int) call { return call{resource: "/api/users", key: number("user-#", i)} },
		}, {
			"label-values",
			func(i int) sel { return sel{Resource: []string{"/api/*"}, Labels: labels{"tenant": one("t#", i)}} },
			func(i int) call { return tenant("/api/users", i) },
		}, {
			"label-names",
			func(i int) sel { return sel{Labels: labels{number("flag#", i): {"on"}}} },
			func(i int) call { return call{labels: []label{{"plan", "free"}, {number("flag#", i), "on"}}} },
		}, {
			"grid",
			func(i int) sel {
				return sel{Resource: one("/grid#/*", i%100), Labels: labels{"tenant": one("t#", i/100)}}
			},
			func(i int) call { return tenant(number("/grid#/users", i%100), i/100) },
		}, {
			"cube",
			func(i int) sel {
				return sel{Resource: one("/cube#/*", i%22), Key: one("k#", i/22%22), Labels: labels{"tenant": one("t#", i/484)}}
			},
			func(i int) call {
				c := tenant(number("/cube#/users", i%22), i/484)
				c.key = number("k#", i/22%22)
				return c
			},
		}, {
			"grid-in-path",
			func(i int) sel { return sel{Resource: one(number("/p#/*/q#", i%100), i/100)} },
			func(i int) call { return call{resource: number(number("/p#/v1/q#", i%100), i/100)} },
		}, {
			"overlapping-lists",
			func(i int) sel {
				return sel{Resource: append(one("/r#", i%100), number("/r#", i*i%97)), Key: append(one("o#", i/100), number("o#", i%89))}
			},
			func(i int) call { return call{resource: number("/r#", i%100), key: number("o#", i/100)} },
		},
	}
	mixed := all[:len(all)-1]
	return append(all, shape{
		"mixed",
		func(i int) sel { return mixed[i%len(mixed)].selector(i) },
		func(i int) call { return mixed[i%len(mixed)].call(i) },
	}, shape{
		"key-lists",
		func(i int) sel { return sel{Resource: []string{"/api/*"}, Key: numbered("u#", i*100, 100)} },
		func(i int) call { return call{resource: "/api/users", key: number("u#", i*100+37)} },
	})
}

func BenchmarkAll(b *testing.B) {
	for _, s := range shapes() {
		for _, n := range []int{1, 3, 10_000} {
			b.Run(fmt.Sprint(s.name, "/", n), func(b *testing.B) {
				ix := match.NewIndex(s.selectors(n))
				var calls [16]call
				for i := range calls {
					calls[i] = s.call(i * 617 % n)
				}
				var dst [64]int32
				found := 0
				for i := 0; b.Loop(); i++ {
					found += len(calls[i%len(calls)].all(ix, dst[:0]))
				}
				b.ReportMetric(float64(found)/float64(b.N), "found/op")
			})
		}
	}
}

func BenchmarkLongPath(b *testing.B) {
	for _, s := range shapes()[:6] {
		b.Run(s.name, func(b *testing.B) {
			ix, c := match.NewIndex(s.selectors(10_000)), s.call(7373)
			c.resource = strings.Repeat(c.resource, 8<<10/len(c.resource))
			var dst [64]int32
			for b.Loop() {
				c.all(ix, dst[:0])
			}
		})
	}
}

func BenchmarkNewIndex(b *testing.B) {
	run := func(s shape, n int) {
		b.Run(s.name, func(b *testing.B) {
			selectors := s.selectors(n)
			var ix *match.Index
			before := heapInUse()
			b.ReportAllocs()
			for b.Loop() {
				ix = match.NewIndex(selectors)
			}
			b.ReportMetric(heapInUse()-before, "kept-B")
			runtime.KeepAlive(ix)
			runtime.KeepAlive(selectors)
		})
	}
	for _, s := range shapes() {
		run(s, 10_000)
	}
	run(shape{name: "one-list", selector: func(int) match.Selector {
		return match.Selector{Key: numbered("u#*", 0, 1_000_000)}
	}}, 1)
	run(shape{name: "list-by-list", selector: func(i int) match.Selector {
		return match.Selector{Resource: numbered("/r#", i%100, 50), Key: numbered("u#", i/100, 50)}
	}}, 10_000)
	run(shape{name: "short-lists", selector: func(i int) match.Selector {
		return match.Selector{Resource: numbered("/r#", i%316, 4), Key: numbered("u#", i/316, 8)}
	}}, 100_000)
	run(shape{name: "stars", selector: func(i int) match.Selector {
		return match.Selector{Resource: one(number("#", i/2)+strings.Repeat("*a", 400)+"#", i)}
	}}, 10_000)
}

func heapInUse() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
