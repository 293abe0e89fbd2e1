package main

import (
	"strings"
	"testing"
)

func TestOnlyLlamaPlaysTheRule(t *testing.T) {
	suites, err := options{servers: "node,llama-server,postgres-wait", limiters: limiterNames}.suites()
	if err != nil || len(suites[0].(surges)) != 2 || len(suites[1].(llamaSuite)) != 3 || len(suites[2].(waitSuite)) != 2 {
		t.Errorf("got %v and error %v", suites, err)
	}
}

func TestWhatCannotBePlayedIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for want, o := range map[string]options{
		`-servers has "nod"`:       {servers: "nod", limiters: "ours"},
		`-limiters has "vegas"`:    {servers: "node", limiters: "vegas"},
		"only llama-server plays":  {servers: "node", limiters: "fixed-8"},
		"add fixed-8":              {servers: llamaName, limiters: "ours", check: true},
		"cannot find llama-server": {servers: llamaName, limiters: "ours"},
	} {
		if err := o.run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
