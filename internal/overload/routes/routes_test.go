package routes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

type site struct {
	*Table
	*rand.Rand
}

func newSite() site { return site{New(func(*Route) {}), rand.New(rand.NewPCG(1, 2))} }

func (s site) callAs(key, resource string) *Route {
	r := s.Find(resource, key)
	r.Count(NoFeedback)
	return r
}

// call comes from one of 200 clients.
func (s site) call(resource string) *Route { return s.callAs(strconv.Itoa(s.IntN(200)), resource) }

func (s site) word() string {
	word := make([]byte, 9)
	for i := range word {
		word[i] = byte('g' + s.IntN(20))
	}
	return string(word)
}

func (s site) words(count int) []string {
	words := make([]string, count)
	for i := range words {
		words[i] = s.word()
	}
	return words
}

func (s site) pass(d time.Duration) {
	for range d / time.Second {
		time.Sleep(time.Second)
		s.Tick()
	}
}

func (s site) rows() (names []string) {
	for _, row := range s.Status() {
		names = append(names, row.Route)
	}
	slices.Sort(names)
	return names
}

func (s site) has(t *testing.T, want ...string) {
	t.Helper()
	if got := s.rows(); !slices.Equal(got, want) {
		t.Errorf("the routes are %q, want %q", got, want)
	}
}

func TestWhatIsPlainlyAnID(t *testing.T) {
	for want, segments := range map[bool]string{
		true: "7 -1 1.2.3 2027-01-04 20270104 2027-01-04T10:00:00Z 550e8400-e29b-41d4-a716-446655440000 9f3c2ab DEADBEEFCAFEBABE " +
			"507f1f77bcf86cd799439011 01ARZ3NDEKTSV4RRFFQ69G5FAV order-123456 123456.json ann@example.com {id} " + strings.Repeat("x", 65),
		false: "users v1 v2beta1 oauth2 2fa s3 ec2 e2e feed facade add win2019 index.html .well-known - 商品 notification-preferences",
	} {
		for segment := range strings.FieldsSeq(segments) {
			if got, rest, isID := cutSegment(segment + "/next"); got != segment || rest != "next" || isID != want {
				t.Errorf("%q is cut into %q and %q, with isID %v", segment, got, rest, isID)
			}
		}
	}
}

func TestIDsAreGroupedAndWordsStayApart(t *testing.T) {
	s := newSite()
	first := s.call("/cart/0/price")
	for id := range 30 {
		for _, format := range []string{"/cart/%d/price", "/cart/%d/stock", "/cart/%d/", "/cart//%d", "GET /cart/%d"} {
			s.call(fmt.Sprintf(format, id))
		}
		s.call("/")
		s.call("/cart/mine")
	}
	s.has(t, "/", "/cart/mine", "/cart/{id}", "/cart/{id}/price", "/cart/{id}/stock", "GET /cart/{id}")
	if s.Peek("/cart/99/price", "") != first || s.Peek("/unseen", "") != nil {
		t.Error("Peek differs from Find")
	}
}

func TestNamesAreNeverMerged(t *testing.T) {
	s := newSite()
	seen := map[*Route]bool{}
	for range 3 {
		for host := range 1000 {
			seen[s.callAs("", fmt.Sprintf("10.0.%d.%d:8080", host/250, host%250))] = true
		}
	}
	if named := s.Named("/orders/{order}"); len(seen) != 1000 || named.Name() != "/orders/{order}" || s.Peek("/orders/7", "/orders/{order}") != named {
		t.Errorf("1000 hosts have %d routes, and a named one is %q", len(seen), named.Name())
	}
}

func TestASegmentWithVeryManyValuesIsLearned(t *testing.T) {
	for name, picker := range map[string]func(site) func() string{
		"always new": func(s site) func() string { return s.word },
		"500 alike": func(s site) func() string {
			words := s.words(500)
			return func() string { return words[s.IntN(len(words))] }
		},
		"a few are popular": func(s site) func() string {
			words, zipf := s.words(10_000), rand.NewZipf(s.Rand, 1.1, 1, 9999)
			return func() string { return words[zipf.Uint64()] }
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite()
				pick := picker(s)
				// Longer than an epoch, after which it must not be unlearned.
				for second := range 1500 {
					for range 10 {
						s.call("/users/" + pick() + "/posts")
						s.call("/about")
					}
					if s.pass(time.Second); second%500 == 499 {
						s.has(t, "/about", "/users/{id}/posts")
					}
				}
			})
		})
	}
}

func TestAThousandCollectionsStayApart(t *testing.T) {
	s := newSite()
	words, seen := s.words(1000), map[*Route]bool{}
	for round := range 40 {
		clear(seen)
		for _, word := range words {
			seen[s.call(fmt.Sprintf("/api/%s/%d", word, round))] = true
		}
	}
	if len(seen) != 1000 {
		t.Errorf("there are %d routes", len(seen))
	}
}

func TestAScannerDisplacesNothing(t *testing.T) {
	for name, repeats := range map[string]int{"once": 1, "twice": 2} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite()
				busy := map[string]*Route{}
				serve := func(paths ...string) {
					for range 30 {
						for _, path := range paths {
							if r := s.call(path); busy[path] == nil {
								busy[path] = r
							} else if r != busy[path] {
								t.Fatalf("%s has moved to %s", path, r.Name())
							}
						}
					}
					s.pass(time.Second)
				}
				for range 10 {
					serve("/home", "/api/search", "/api/users/7")
				}
				for range 20 {
					for range 5000 {
						path := []string{"/", "/api/", "/7/", "/" + s.word() + "/"}[s.IntN(4)] + s.word() + []string{"", "/1", "/1/a/b"}[s.IntN(3)]
						for range repeats {
							s.callAs("scanner", path)
						}
					}
					if serve("/home", "/api/search", "/api/users/7"); len(s.nodes) > maxNodes {
						t.Fatalf("there are %d nodes", len(s.nodes))
					}
				}
				for _, want := range []string{"/home", "/api/search", "/api/users/{id}"} {
					if !slices.Contains(s.rows(), want) {
						t.Errorf("%s is not shown", want)
					}
				}
				s.pass(2*epoch + time.Minute)
				for range 30 {
					s.call("/new")
				}
				if name := s.call("/new").Name(); name != "/new" || len(s.nodes) > 100 {
					t.Errorf("afterwards a new route is %s, with %d nodes", name, len(s.nodes))
				}
			})
		})
	}
}

func TestOneCallersWordsMergeNoRouteOfOthers(t *testing.T) {
	s := newSite()
	s.call("/search")
	s.call("/search")
	for _, word := range s.words(5 * maxWords) {
		s.callAs("scanner", "/"+word)
		s.callAs("scanner", "/"+word+"/")
	}
	for range 30 {
		for _, path := range []string{"/search", "/reports/7", "/users/7"} {
			s.call(path)
		}
	}
	s.has(t, "/reports/{id}", "/search", "/users/{id}", "/{id}")
}

func TestValuesAreLearnedFromAnyNumberOfCallers(t *testing.T) {
	for _, callers := range []int{1, 2, 3, 500} {
		s := newSite()
		words, seen := s.words(500), map[*Route]bool{}
		for range 5 {
			clear(seen)
			for i, word := range words {
				seen[s.callAs(strconv.Itoa(i%callers), "/users/"+word)] = true
			}
		}
		if len(seen) != 1 {
			t.Errorf("the user names of %d callers make %d routes, want 1", callers, len(seen))
		}
	}
}

func TestANewRouteIsLearnedDuringAScan(t *testing.T) {
	s := newSite()
	for range 50 {
		for range 1000 {
			s.callAs("scanner", "/"+s.word())
		}
		s.call("/new")
	}
	s.has(t, "/new", "/{id}")
}

func TestAWordIsShownOnlyOnceItCannotBeASecret(t *testing.T) {
	s := newSite()
	for range 100 {
		s.call("/reset/" + s.word())
	}
	for call := range 1000 {
		s.callAs(strconv.Itoa(call%(severalCallers-1)), "/share/sesame")
		s.callAs("", "/listed")
	}
	for caller := range manyCalls - 1 {
		s.callAs(strconv.Itoa(caller), "/invite/sesame")
	}
	s.ShowWords([]string{"/listed*", "/share/*", "/invite/*"})
	tagged := s.Peek("/share/sesame", "").Name()
	s.has(t, "/invite/{id}", "/listed", "/reset/{id}", tagged)
	if !strings.HasPrefix(tagged, "/share/{word-") {
		t.Errorf("a busy secret is shown as %s", tagged)
	}
}

func TestBracesGetNoWordShownSooner(t *testing.T) {
	for _, path := range []string{"/sesame/{x}", "/{x}/sesame", "/sesame/{", "/7/sesame/{x}/sesame"} {
		s := newSite()
		for call := range 100 {
			s.callAs(strconv.Itoa(call%(severalCallers-1)), path)
		}
		if name := s.Peek(path, "").Name(); strings.Contains(name, "sesame") {
			t.Errorf("%s is shown as %s", path, name)
		}
		if name := s.callAs("one more", path).Name(); !strings.Contains(name, "sesame") {
			t.Errorf("after enough callers, %s is shown as %s", path, name)
		}
	}
}

func TestATokenThatManyCallersShareIsNotShown(t *testing.T) {
	for want, words := range map[bool]string{
		false: "xK3mPq9ZtR2vLw8N Zq-hTnWbXk_7RpLmVcYsGw aUjKqWzPnXeRtYvBmLoS",
		true:  "notification-preferences getUserProfileSettings ListOrdersByCustomerID TERMS_AND_CONDITIONS OAuth2",
	} {
		for word := range strings.FieldsSeq(words) {
			s, path := newSite(), "/share/"+word
			for range 100 {
				s.call(path)
			}
			if name := s.call(path).Name(); (name == path) != want {
				t.Errorf("%s is shown as %s", path, name)
			}
			s.ShowWords([]string{path})
			s.has(t, path)
		}
	}
}

func TestTheTreeStaysConsistent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := newSite()
			segment := rapid.SampledFrom([]string{"a", "b", "c", "7", "", "{x}", "\xff"})
			for range rapid.IntRange(1, 100).Draw(t, "calls") {
				resource := strings.Join(rapid.SliceOfN(segment, 0, maxDepth+2).Draw(t, "segments"), "/")
				if r := s.call(resource); s.Peek(resource, "") != r {
					t.Fatalf("Peek does not find %q", resource)
				}
				time.Sleep(time.Duration(rapid.IntRange(0, 40).Draw(t, "seconds")) * time.Second)
				s.Tick()
			}
			time.Sleep(2 * time.Hour)
			if s.Tick(); len(s.nodes) != 0 || s.seenOnce.Load() != 0 || s.paths.seenOnce.Load() != 0 || s.paths.words != 0 {
				t.Fatalf("%d nodes are left, of which %d count as seen once", len(s.nodes), s.seenOnce.Load())
			}
		})
	})
}

func TestCallsMayRaceWithLearningAndForgetting(t *testing.T) {
	table := New(func(*Route) {})
	var callers sync.WaitGroup
	for seed := range uint64(4) {
		callers.Go(func() {
			s := site{table, rand.New(rand.NewPCG(seed, 0))}
			for i := range 5000 {
				s.call("/home")
				s.call("/users/u" + strconv.Itoa(s.IntN(500)))
				if i%500 == 0 {
					s.Tick()
					s.Status()
				}
			}
		})
	}
	callers.Wait()
	for _, row := range table.Status() {
		if row.Route == "/home" && row.Totals.Admitted == 20_000 {
			return
		}
	}
	t.Errorf("/home has lost calls: %+v", table.Status())
}
