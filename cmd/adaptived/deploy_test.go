package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/policy"
)

func readFromRoot(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustParse(t *testing.T, args []string) *settings {
	t.Helper()
	s := newSettings()
	if err := s.flags.Parse(args); err != nil || s.flags.NArg() > 0 || s.flags.NFlag() == 0 {
		t.Fatalf("%q are not the daemon's flags: %v", args, err)
	}
	return s
}

func TestExamplesUseFlagsAndVariablesThatExist(t *testing.T) {
	unit := readFromRoot(t, "deploy/systemd/adaptived.service")
	for name, text := range map[string]string{"the help": examples, "the unit": unit, "docs/install.md": readFromRoot(t, "docs/install.md")} {
		commands := regexp.MustCompile(`(?m)adaptived (--[^v].*)$`).FindAllStringSubmatch(text, -1)
		if len(commands) == 0 {
			t.Errorf("%s has no command", name)
		}
		for _, command := range commands {
			mustParse(t, strings.Fields(command[1]))
		}
		for _, variable := range regexp.MustCompile(variablePrefix+`\w+`).FindAllString(text, -1) {
			if s := newSettings(); s.readEnvironment([]string{variable + "=1"}) != nil || len(s.unknownVariables) > 0 {
				t.Errorf("%s names %s, which sets no flag", name, variable)
			}
		}
	}
}

func TestNoShippedGatewayGivesUpOnAWaitThatCheckPasses(t *testing.T) {
	for name, setting := range map[string]string{
		"nginx/adaptived.conf": "proxy_read_timeout", "caddy/Caddyfile": "response_header_timeout", "envoy/ext-authz.yaml": "timeout:",
	} {
		found := regexp.MustCompile(`\b` + setting + ` ([\d.]+\w+)`).FindStringSubmatch(readFromRoot(t, "deploy/"+name))
		if found == nil {
			t.Fatalf("%s has no %s", name, setting)
		}
		if timeout, err := time.ParseDuration(found[1]); err != nil || timeout < gatewayTimeout {
			t.Errorf("%s waits for %s, and check warns only from %v", name, found[1], gatewayTimeout)
		}
	}
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	GRPC    struct{ Port int }
}

type container struct {
	Args  []string
	Env   []struct{ Name string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Mounts    []struct {
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

// deployed reads the daemon's container and policy from a file that begins with a
// ConfigMap and a Deployment, and checks what every such file needs.
func deployed(t *testing.T, name string) (container, *settings, adaptive.Policy) {
	var configMap struct{ Data map[string]string }
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars   []container `yaml:"initContainers"`
					Containers []container
				}
			}
		}
	}
	documents := yaml.NewDecoder(strings.NewReader(readFromRoot(t, name)))
	if err := errors.Join(documents.Decode(&configMap), documents.Decode(&deployment)); err != nil {
		t.Fatal(err)
	}
	pod := deployment.Spec.Template.Spec
	c := slices.Concat(pod.Sidecars, pod.Containers)[0]
	s := mustParse(t, c.Args)
	if mounted := c.Mounts[0].Path; path.Dir(s.policy) != mounted {
		t.Errorf("--policy is %s, but the ConfigMap is at %s", s.policy, mounted)
	}
	if state := c.Mounts[1]; state.ReadOnly || !strings.Contains(readFromRoot(t, "deploy/Dockerfile"), "ENV STATE_DIRECTORY="+state.Path+"\n") {
		t.Errorf("%+v is not a writable volume at the image's STATE_DIRECTORY", state)
	}
	p, err := policy.Parse(s.policy, []byte(configMap.Data[path.Base(s.policy)]))
	if err != nil {
		t.Fatal(err)
	}
	c.checkHealthProbe(t, s, c.Liveness)
	return c, s, p
}

func (c container) checkHealthProbe(t *testing.T, s *settings, p probe) {
	for _, port := range c.Ports {
		if port.Name == p.HTTPGet.Port && s.adminListen == onThePod(port.Number) && p.HTTPGet.Path == "/healthz" {
			return
		}
	}
	t.Errorf("a probe asks %+v, and not /healthz at --admin-listen %s", p.HTTPGet, s.adminListen)
}

func onThePod(port int) string { return net.JoinHostPort("", strconv.Itoa(port)) }

func TestTheKubernetesExampleFitsTheDaemon(t *testing.T) {
	sidecar, s, _ := deployed(t, "deploy/kubernetes/sidecar.yaml")
	if sidecar.checkHealthProbe(t, s, sidecar.Startup); s.watchProcess == "" {
		t.Error("the sidecar does not watch the application")
	}
}

func TestTheIstioDaemonsCountTogetherAndDrain(t *testing.T) {
	c, s, got := deployed(t, "deploy/envoy/istio-adaptived.yaml")
	want, err := policy.Load("../../deploy/envoy/policy.yaml")
	for i := range want.Rules {
		want.Rules[i].Shared = true
	}
	if err != nil || !reflect.DeepEqual(got.Rules, want.Rules) || c.Env[0].Name != variableOf("redis") {
		t.Errorf("the rules are %+v with %+v and error %v, want policy.yaml's, shared in Redis", got.Rules, c.Env, err)
	}
	port := c.Readiness.GRPC.Port
	if s.grpcListen != onThePod(port) || !strings.Contains(readFromRoot(t, "deploy/envoy/istio-envoyfilter.yaml"), fmt.Sprintf("outbound|%d||", port)) {
		t.Errorf("the readiness probe's port %d is not both that of --grpc-listen %s and the filter's", port, s.grpcListen)
	}
}
