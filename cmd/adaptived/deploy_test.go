package main

import (
	"net"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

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

func TestTheKubernetesExampleFitsTheDaemon(t *testing.T) {
	type probe struct {
		HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	}
	var configMap struct{ Data map[string]string }
	var sidecar struct {
		Args  []string
		Ports []struct {
			Name   string
			Number int `yaml:"containerPort"`
		}
		Startup  probe `yaml:"startupProbe"`
		Liveness probe `yaml:"livenessProbe"`
		Mounts   []struct {
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	first, second, _ := strings.Cut(readFromRoot(t, "deploy/kubernetes/sidecar.yaml"), "\n---\n")
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars [1]yaml.Node `yaml:"initContainers"`
				}
			}
		}
	}
	err := yaml.Unmarshal([]byte(second), &deployment)
	if err == nil {
		err = deployment.Spec.Template.Spec.Sidecars[0].Decode(&sidecar)
	}
	if err == nil {
		err = yaml.Unmarshal([]byte(first), &configMap)
	}
	if err != nil {
		t.Fatal(err)
	}

	s := mustParse(t, sidecar.Args)
	if s.watchProcess == "" {
		t.Error("the sidecar does not watch the application")
	}
	if mounted := sidecar.Mounts[0].Path; path.Dir(s.policy) != mounted {
		t.Errorf("--policy is %s, but the ConfigMap is at %s", s.policy, mounted)
	}
	if _, err := policy.Parse(s.policy, []byte(configMap.Data[path.Base(s.policy)])); err != nil {
		t.Error(err)
	}
	port := sidecar.Ports[0]
	if s.adminListen != net.JoinHostPort("", strconv.Itoa(port.Number)) {
		t.Errorf("--admin-listen is %s, but probes come to port %d of the pod's address", s.adminListen, port.Number)
	}
	for _, p := range []probe{sidecar.Startup, sidecar.Liveness} {
		if p.HTTPGet.Port != port.Name || p.HTTPGet.Path != "/healthz" {
			t.Errorf("a probe asks %+v, and not the admin listener's /healthz", p.HTTPGet)
		}
	}
}
