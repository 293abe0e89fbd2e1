package main

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

const (
	gunicornWorkers = 8
	// slotContext is the tokens that each of llama-server's slots holds. A prompt takes far fewer than are left over.
	slotContext   = 4096
	longestAnswer = slotContext - 96
)

var (
	//go:embed app.py
	pythonApp []byte
	//go:embed app.mjs
	nodeApp []byte
	//go:embed random_model.py
	randomModel string
)

// program is what must be installed for a server.
type program struct {
	name string
	// from names the package that has it.
	from string
	// probe, if set, is arguments with which it must succeed.
	probe []string
	// folders is a pattern for where else to look than in PATH.
	folders string
	// start has it answer HTTP.
	start func(c *procgroup.Group, l launch) error
}

// launch is how a program is started. It may write in folder.
type launch struct {
	path, folder, address string
	limiter               contender.Limiter
}

var (
	gunicorn = program{name: "gunicorn", from: "Debian's gunicorn", start: startGunicorn}
	node     = program{name: "node", from: "Debian's nodejs", start: startNode}
	postgres = program{name: "initdb", from: "Debian's postgresql", folders: "/usr/lib/postgresql/*/bin", start: startShop}
	llama    = program{name: "llama-server", from: "a cpu build of conda-forge's llama.cpp", start: startLlama}

	pythonWithGGUF = program{name: "python3", from: "conda-forge's gguf", probe: []string{"-c", "import gguf"}}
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
			return path, p.try(path)
		}
	}
	return "", fmt.Errorf("cannot find %s: install %s and put it on PATH, or choose other -servers", p.name, p.from)
}

func (p program) try(path string) error {
	if p.probe == nil {
		return nil
	}
	if out, err := exec.Command(path, p.probe...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s fails at %q: install %s and put its %s first on PATH, or choose other -servers: %w: %s", path, p.probe, p.from, p.name, err, out)
	}
	return nil
}

func startGunicorn(c *procgroup.Group, l launch) error {
	if err := os.WriteFile(filepath.Join(l.folder, "app.py"), pythonApp, 0o600); err != nil {
		return err
	}
	_, err := c.StartParent(niceness, l.path, "--bind", l.address, "--workers", strconv.Itoa(gunicornWorkers), "--chdir", l.folder, "app:app")
	return err
}

func startNode(c *procgroup.Group, l launch) error {
	script := filepath.Join(l.folder, "app.mjs")
	if err := os.WriteFile(script, nodeApp, 0o600); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(l.address)
	_, err := c.Start(niceness, nil, os.Stderr, l.path, script, port)
	return err
}

func startLlama(c *procgroup.Group, l launch) error {
	model := filepath.Join(l.folder, "random.gguf")
	if out, err := exec.CommandContext(c.Ctx, pythonWithGGUF.name, "-c", randomModel, model).CombinedOutput(); err != nil {
		return fmt.Errorf("making the model: %w: %s", err, out)
	}
	host, port, _ := net.SplitHostPort(l.address)
	_, err := c.Start(niceness, nil, io.Discard, l.path, "--model", model, "--host", host, "--port", port, "--offline", "--log-verbosity", "1",
		"--threads", "1", "--parallel", strconv.Itoa(llamaSlots), "--ctx-size", strconv.Itoa(llamaSlots*slotContext))
	return err
}
