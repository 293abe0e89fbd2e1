package dashboard_test

import (
	"crypto/rand"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

// twoHosts makes two network namespaces with a link between them and to nothing
// else. It returns the start of a command that runs in each.
func twoHosts(t *testing.T, first, second string) (onFirst, onSecond []string) {
	ip, id := testprogram.Find(t, "ip"), rand.Text()[:8]
	names := []string{"adaptived-a-" + id, "adaptived-b-" + id}
	for _, name := range names {
		if out, err := exec.CommandContext(t.Context(), ip, "netns", "add", name).CombinedOutput(); err != nil {
			t.Skipf("making a network namespace needs root: %v: %s", err, out)
		}
		t.Cleanup(func() {
			if out, err := exec.Command(ip, "netns", "delete", name).CombinedOutput(); err != nil { //nolint:noctx // the test's context has ended
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	run(t, ip, "-n", names[0], "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", names[1])
	for i, address := range []string{first, second} {
		run(t, ip, "-n", names[i], "address", "add", address+"/24", "dev", "eth0")
		run(t, ip, "-n", names[i], "link", "set", "eth0", "up")
		run(t, ip, "-n", names[i], "link", "set", "lo", "up")
	}
	return []string{ip, "netns", "exec", names[0]}, []string{ip, "netns", "exec", names[1]}
}

func TestAClientOnAnotherHostNeedsTheToken(t *testing.T) {
	curl := testprogram.Find(t, "curl")
	server, client := twoHosts(t, "192.0.2.1", "192.0.2.2")
	startDaemon(t, slices.Concat(server, []string{buildDaemon(t), "--admin-listen=0.0.0.0:7071"})...)
	want := func(host []string, status, text string, arguments ...string) {
		t.Helper()
		got := run(t, slices.Concat(host, []string{curl, "-sS", "--noproxy", "*", "--max-time", "60", "-w", "%{http_code}"}, arguments)...)
		if !strings.HasSuffix(got, status) || !strings.Contains(got, text) {
			t.Errorf("curl %q gave %.300s, want %s with %q", arguments, got, status, text)
		}
	}
	const admin, right, wrong = "http://192.0.2.1:7071", "-HAuthorization: Bearer " + token, "-HAuthorization: Bearer wrong"
	for _, path := range []string{"/status", "/live", "/tuning", "/explain"} {
		want(client, "401", "off loopback", admin+path)
		want(client, "401", "off loopback", admin+path, wrong)
		want(client, "401", "off loopback", admin+path, "-HHost: localhost", "-HX-Forwarded-For: 127.0.0.1")
		want(client, "200", "", admin+path, right)
	}
	want(client, "401", "off loopback", admin+"/lookup", "-dkey=a")
	want(client, "401", "needs the admin token", admin+"/")
	want(client, "200", "adaptived_admitted_total", admin+"/metrics")
	want(client, "200", "", admin+"/healthz")

	want(client, "401", "off loopback", admin+"/tuning", "-XPUT", `-d{"mode":"observe"}`)
	want(server, "200", `"mode": "adaptive"`, "http://127.0.0.1:7071/tuning")
	want(client, "200", "", admin+"/tuning", "-XPUT", `-d{"mode":"observe"}`, right)
	want(server, "200", `"mode": "observe"`, "http://127.0.0.1:7071/tuning")
}
