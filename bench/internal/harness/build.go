package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const module = "github.com/adaptived/adaptived"

// BuildDaemon builds adaptived at an absolute path, with any flags for go build. It
// is built in its own module, with the versions that users get.
func BuildDaemon(ctx context.Context, path string, flags ...string) error {
	root, err := goTool(ctx, "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return err
	}
	_, err = goTool(ctx, slices.Concat([]string{"build", "-C", root, "-o", path}, flags, []string{"./cmd/adaptived"})...)
	return err
}

// BuildService builds the model service at path.
func BuildService(ctx context.Context, path string) error {
	_, err := goTool(ctx, "build", "-o", path, module+"/bench/cmd/service")
	return err
}

func goTool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s, which must run in the bench folder: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
