package main

import (
	_ "embed"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

const gunicornWorkers = 8

var (
	//go:embed app.py
	pythonApp []byte
	//go:embed app.mjs
	nodeApp []byte
)

// program is what must be installed for a server.
type program struct {
	name, debianPackage string
	// folders is a pattern for where else to look than in PATH.
	folders string
	// start has it answer HTTP at address. It may write in folder.
	start func(c *procgroup.Group, t trial, folder, address string) error
}

var (
	gunicorn = program{name: "gunicorn", debianPackage: "gunicorn", start: startGunicorn}
	node     = program{name: "node", debianPackage: "nodejs", start: startNode}
	postgres = program{name: "initdb", debianPackage: "postgresql", folders: "/usr/lib/postgresql/*/bin", start: startShop}
)

func (p program) find() (string, error) {
	candidates := []string{p.name}
	if p.folders != "" {
		found, _ := filepath.Glob(filepath.Join(p.folders, p.name)) // the pattern is well formed
		slices.Reverse(found)
		candidates = append(candidates, found...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot find %s: install it (Debian's package is %s), or choose other -servers", p.name, p.debianPackage)
}

func startGunicorn(c *procgroup.Group, t trial, folder, address string) error {
	if err := os.WriteFile(filepath.Join(folder, "app.py"), pythonApp, 0o600); err != nil {
		return err
	}
	_, err := c.StartParent(niceness, t.path, "--bind", address, "--workers", strconv.Itoa(gunicornWorkers), "--chdir", folder, "app:app")
	return err
}

func startNode(c *procgroup.Group, t trial, folder, address string) error {
	script := filepath.Join(folder, "app.mjs")
	if err := os.WriteFile(script, nodeApp, 0o600); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)
	_, err := c.Start(niceness, nil, os.Stderr, t.path, script, port)
	return err
}
