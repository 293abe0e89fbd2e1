package redisstore_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

func TestBadSettingsAreRefusedWithoutQuotingTheURL(t *testing.T) {
	addr := testport.Reserve(t)
	for _, form := range []string{
		"", "4711@ADDR", "http://:4711@ADDR", "redis://:4711@", "redis://:47%11x%zz@ADDR", "redis://ADDR/4711/1", "redis://:4711@ADDR/x",
		"redis://127.0.0.1:4711/x@ADDR", "redis://127.0.0.1:4711#x@ADDR", "redis://127.0.0.1:4711?x@ADDR",
		"redis://ADDR?password=4711", "redis://:4711@ADDR/-1", "unix://:4711@", "redis://:4711@ADDR?nodes=0", "redis://:4711@ADDR?nodes=x",
	} {
		_, err := redisstore.Open(strings.ReplaceAll(form, "ADDR", addr))
		if !errors.Is(err, ratelimit.ErrInvalidSetting) || strings.Contains(err.Error(), "47") {
			t.Errorf("%s: %v", form, err)
		}
	}
	for name, option := range map[string]redisstore.Option{
		"redis-timeout is 0s": redisstore.WithTimeout(0), "redis-prefix is \"{a}\"": redisstore.WithPrefix("{a}"), "maxKeys is 0": redisstore.WithMaxKeys(0),
	} {
		if _, err := redisstore.Open("redis://"+addr, option); !errors.Is(err, ratelimit.ErrInvalidSetting) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	// The user has the rights that docs/cluster.md lists.
	_, rights, _ := strings.Cut(string(must(os.ReadFile("../../docs/cluster.md"))), "ACL SETUSER adaptived on >PASSWORD ")
	rights, _, _ = strings.Cut(rights, "\n")
	server := redistest.Start(t, "user default on >hunter/2 ~* &* +@all", "user adaptived on >hunter3 "+rights)
	for userinfo, up := range map[string]bool{":hunter%2F2@": true, "adaptived:hunter3@": true, ":hunter4@": false, "": false} {
		log := new(logBuffer)
		s := open(t, "redis://"+userinfo+server.Addr+"/1", log.option(), redisstore.WithPrefix("adaptived:"+fmt.Sprint(len(userinfo))))
		s.Refund(hold(t, s, on(daily(5), 1, 1), on(atOnce(1), 2, 1)))
		left(s, on(daily(5), 1, 1))
		status := s.Status()
		s.Close()
		if shown := fmt.Sprint(status, log); status.Up != up || status.Address != server.URL()+"/1" || strings.Contains(shown, "hunter") {
			t.Errorf("%q: %s", userinfo, shown)
		}
	}
}

func TestSentinelsPasswordIsNotShown(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	set.Sentinel.Do("ACL", "SETUSER", "default", ">hunter2")
	status := open(t, set.URL()+"&sentinel_password=hunter2").Status()
	equal(t, "status", status, keytable.StoreStatus{Address: set.URL(), Up: true, Nodes: 1})
	equal(t, "up without it", open(t, set.URL()).Status().Up, false)
}

// trusting has the certificate in a file as its authority and, if asked, as its own.
func trusting(file string, presents bool) redisstore.Option {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(file))); presents {
		config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(file, file))}
	}
	return redisstore.WithTLS(config)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	file := redistest.Certificate(t, "127.0.0.1")
	server := redistest.Start(t, redistest.TLS(file)...)
	url := "rediss://127.0.0.1:" + server.TLSPort()
	for want, s := range map[string]*redisstore.Store{
		"unknown authority":  open(t, url),
		"client certificate": open(t, url, trusting(file, false)),
		"localhost":          open(t, "rediss://localhost:"+server.TLSPort(), trusting(file, true)),
	} {
		if status := s.Status(); status.Up || !strings.Contains(status.Error, want) {
			t.Errorf("the status is %+v, want an error with %q", status, want)
		}
	}
	mutual := open(t, url, trusting(file, true))
	server.Do("CONFIG", "SET", "tls-auth-clients", "no")
	careless := open(t, url+"?skip_verify=true")
	equal(t, "passed", passes(mutual, 3, on(daily(5), 1, 1))+passes(careless, 3, on(daily(5), 1, 1)), 5)
	neverFellBack(t, mutual, careless)
}

func TestAClusterThatAnnouncesAddressesIsCheckedByItsName(t *testing.T) {
	t.Parallel()
	file := redistest.Certificate(t, "localhost")
	servers := redistest.StartCluster(t, append(redistest.TLS(file), "tls-cluster yes")...)
	first, second := servers[0].TLSPort(), servers[1].TLSPort()
	for i, url := range []string{"localhost:" + first, "localhost:" + first + "?addr=localhost:" + second, "127.0.0.1:" + first + "?addr=localhost:" + second} {
		s := open(t, "rediss://"+url, trusting(file, true))
		for key := range 30 {
			equal(t, "passed", passes(s, 3, on(daily(2), 30*i+key, 1)), 2)
		}
		neverFellBack(t, s)
	}
}
