package dashboard_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

// certificate is one for otherName. The browser is told to trust its keyHash.
type certificate struct {
	withKey []byte // as PEM
	keyHash string
}

func newCertificate(t *testing.T) certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{otherName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	if err := errors.Join(signErr, privateErr, publicErr); err != nil {
		t.Fatal(err)
	}
	hash := sha256.Sum256(public)
	return certificate{
		append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...),
		base64.StdEncoding.EncodeToString(hash[:]),
	}
}

// startNginx serves the admin listener over TLS with the manual's lines, and returns the page's URL.
func startNginx(t *testing.T, c certificate, admin string) string {
	manual, err := os.ReadFile("../../docs/dashboard.md")
	_, location, _ := strings.Cut(string(manual), "```nginx\n")
	location, _, found := strings.Cut(location, "```")
	if !found {
		t.Fatalf("the manual has no lines for nginx: %v", err)
	}
	dir, address := t.TempDir(), testport.Reserve(t)
	config := "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off;"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";"
	}
	config += fmt.Sprintf("server { listen %s ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem; %s } }", address, strings.ReplaceAll(location, "127.0.0.1:7071", admin))
	nginx := exec.CommandContext(t.Context(), testprogram.Find(t, "nginx"), "-p", dir, "-c", "nginx.conf")
	nginx.Stderr = t.Output()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600), os.WriteFile(filepath.Join(dir, "tls.pem"), c.withKey, 0o600), nginx.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Wait() }) // it is killed
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return "https://" + strings.Replace(address, "127.0.0.1", otherName, 1) + "/limiter/"
		} else if time.Now().After(deadline) {
			t.Fatal("nginx did not start:", err)
		}
	}
}

func useADaemonBehindTLS(t *testing.T, b *tab, c certificate, program string) {
	deadUpstream := "http://" + testport.Reserve(t)
	d := startDaemon(t, program, "--admin-listen=127.0.0.1:0", "--proxy-listen=127.0.0.1:0", "--upstream="+deadUpstream)
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(startNginx(t, c, d.Admin)))
	b.waitFor("#unlock", "needs the admin token")
	b.retype("#token", "wrong"+kb.Enter)
	b.waitFor("#unlock", "That token is wrong.")
	b.retype("#token", token+kb.Enter)
	b.waitFor("#setup", "curl -i 'http://"+d.Proxy+"/'")
	b.waitFor("#setup", d.Admin)

	b.retype("#beta", "1.4"+kb.Enter)
	b.waitFor("#in-force", "β 1.4")
	b.do(chromedp.Reload())
	b.waitFor("#in-force", "β 1.4")
	b.retype("#lookup-key", "customer-17"+kb.Enter)
	b.waitFor("#found", "A call would pass")
	b.want(`document.cookie === "" && location.search + location.hash === ""`)

	defer http.DefaultClient.CloseIdleConnections()
	for range 50 {
		response, err := http.Get("http://" + d.Proxy + "/")
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	}
	b.waitFor("#state", "The upstream is down: "+deadUpstream)
	b.waitFor("#breakers", "the upstream")
}
