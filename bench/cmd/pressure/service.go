package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

const (
	reportEvery = 50 * time.Millisecond
	// A service ends itself at this many times its limit, to spare the machine.
	runaway = 3
)

// report is a line of the service's output.
type report struct {
	Address              string
	Resident, Goroutines int
	Status               adaptive.Status
}

// serve runs the service of a case until it is killed.
func serve(name string, limited bool) error {
	cases := allCases()
	i := slices.IndexFunc(cases, func(c testCase) bool { return c.name == name })
	if i < 0 {
		return fmt.Errorf("-serve is %q: give one of %s", name, caseNames())
	}
	c := cases[i]
	handler, status := c.handler(), func() adaptive.Status { return adaptive.Status{} }
	self, err := process.NewProcess(int32(os.Getpid()))
	if err != nil {
		return err
	}
	if limited {
		l, err := adaptive.New()
		if err != nil {
			return err
		}
		handler, status = adaptivehttp.Handler(l, handler), l.Status
	}
	cache, err := fillCache(c)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(cache)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal(http.Serve(listener, handler)) }()

	for out := json.NewEncoder(os.Stdout); ; time.Sleep(reportEvery) {
		memory, err := self.MemoryInfo()
		if err != nil {
			return err
		}
		if err := out.Encode(report{listener.Addr().String(), int(memory.RSS), runtime.NumGoroutine(), status()}); err != nil {
			return err
		}
		if c.limit > 0 && int(memory.RSS) > runaway*c.limit {
			return fmt.Errorf("at %d times the limit", runaway)
		}
	}
}

// fillCache takes the cache's share of the limit. In a cgroup, a Go heap of over
// half the limit is killed by its own garbage, so such a cache lies outside it.
func fillCache(c testCase) (cache []byte, err error) {
	size := int(c.cache * float64(c.limit))
	if c.cgroup && c.cache > 0.5 {
		cache, err = outsideHeap(size)
	} else {
		cache = make([]byte, size)
	}
	return touch(cache), err
}

func touch(memory []byte) []byte {
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return memory
}

func (c testCase) handler() http.Handler {
	back := make(chan struct{})
	comeBack := sync.OnceFunc(func() { close(back) })
	// The dependency returns on time even if the limiter lets no call through to say so.
	beginHang := sync.OnceFunc(func() { time.AfterFunc(c.length, comeBack) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work, err := time.ParseDuration(r.FormValue("work"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// The last digits of the call's work serve as a random number that picks the calls that hang.
		if r.FormValue("phase") == strconv.Itoa(during) && float64(work%1000) < 1000*c.hangs {
			beginHang()
			var hungUp <-chan struct{}
			if c.watchesContext {
				hungUp = r.Context().Done()
			}
			select {
			case <-back:
			case <-hungUp:
				w.WriteHeader(http.StatusGatewayTimeout)
				return
			}
		}
		held := touch(make([]byte, c.perCall))
		time.Sleep(work)
		runtime.KeepAlive(held)
	})
}
