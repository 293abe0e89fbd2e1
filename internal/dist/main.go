// Command dist builds the release archives and their checksums. It runs in the
// module's root, and its arguments are platforms, such as linux/amd64.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "the `folder` to write to")
	trimPaths := flag.Bool("trimpath", true, "leave this machine's paths out of the program")
	flag.Parse()
	if err := release(*out, flag.Args(), *trimPaths); err != nil {
		log.Fatal("dist: ", err)
	}
}

func release(out string, platforms []string, trimPaths bool) error {
	if len(platforms) == 0 {
		return errors.New("name a platform, such as linux/amd64")
	}
	manual, err := readManual(os.DirFS("."))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		if system == "" || arch == "" {
			return fmt.Errorf("the platform is %q, and must be SYSTEM/ARCH, such as linux/amd64", platform)
		}
		program, err := compile(system, arch, trimPaths)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		// The name is read from the program, so that it cannot disagree with adaptived version.
		info, err := buildinfo.Read(bytes.NewReader(program))
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		name, archive, err := pack(info.Main.Version, system, arch, program, manual)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func compile(system, arch string, trimPaths bool) ([]byte, error) {
	dir, err := os.MkdirTemp("", "adaptived-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "adaptived")
	// -buildvcs is spelled out because GOFLAGS may turn it off, and the version with it.
	build := exec.Command("go", "build", "-buildvcs=auto", fmt.Sprint("-trimpath=", trimPaths), "-ldflags=-s -w", "-o", program, "./cmd/adaptived")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(program)
}
