package redisstore_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func TestTLS(t *testing.T) {
	t.Parallel()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(day), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	file := filepath.Join(t.TempDir(), "server.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	equal(t, "writing", os.WriteFile(file, text, 0o600), nil)
	server := redistest.Start(t, "tls-port PORT", "tls-cert-file "+file, "tls-key-file "+file, "tls-auth-clients no")
	url := "rediss://127.0.0.1:" + strings.Fields(server.Do("CONFIG", "GET", "tls-port"))[1]

	if status := open(t, url).Status(); status.Up || !strings.Contains(status.Error, "certificate") {
		t.Errorf("with an unknown authority the status is %+v", status)
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(text)
	trusting, careless := open(t, url, redisstore.WithTLS(&tls.Config{RootCAs: authorities})), open(t, url+"?skip_verify=true")
	equal(t, "passed", passes(trusting, 3, on(daily(5), 1, 1))+passes(careless, 3, on(daily(5), 1, 1)), 5)
	neverFellBack(t, trusting, careless)
}
