package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
)

// stateFilePath returns where spent quota is kept, or "" for nowhere.
func (s *settings) stateFilePath(logger *slog.Logger) (string, error) {
	switch {
	case strings.EqualFold(s.stateFile, "off"), s.policy == "":
		return "", nil
	case s.stateFile != "" && isSameFile(s.stateFile, s.policy):
		return "", errors.New("--state-file names the policy file: give another path")
	case s.stateFile != "":
		return s.stateFile, nil
	}
	// Links are not followed, since a ConfigMap's target changes with each update.
	policy, err := filepath.Abs(s.policy)
	if err != nil {
		return "", err
	}
	directory, err := stateDirectory()
	if err != nil {
		logger.Error("there is no place for the state file, so spent quota will not survive a restart: set --state-file", "error", err)
		return "", nil
	}
	sum := sha256.Sum256([]byte(policy))
	return filepath.Join(directory, fmt.Sprintf("%.64s-%x.state", filepath.Base(policy), sum[:8])), nil
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// stateDirectory follows systemd.exec(5), and then the XDG Base Directory Specification.
func stateDirectory() (string, error) {
	if directories := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(directories) > 0 {
		return directories[0], nil
	}
	if home := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, "adaptived"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "adaptived"), err
}
