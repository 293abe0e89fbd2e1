package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const variablePrefix = "ADAPTIVED_"

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment sets the flags that the command line left out. An empty
// variable counts as unset.
func (s *settings) readEnvironment(environment []string) error {
	// The --watch flags exclude each other, so any of them overrides all of their variables.
	watchChosen := len(s.watchFlagsSet()) > 0
	for _, entry := range environment {
		variable, value, _ := strings.Cut(entry, "=")
		suffix, ours := strings.CutPrefix(variable, variablePrefix)
		flag := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		switch {
		case !ours || value == "":
		case s.flags.Lookup(flag) == nil || variableOf(flag) != variable:
			// Not an error: Kubernetes sets such variables for a Service named adaptived.
			s.unknownVariables = append(s.unknownVariables, variable)
		case s.flags.Changed(flag) || watchChosen && slices.Contains(watchFlags(), flag):
		default:
			if err := s.flags.Set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
			s.fromEnvironment = append(s.fromEnvironment, flag)
		}
	}
	return nil
}

// nameVariables adds to err the variable behind each flag that it names, since
// the user will not find that flag on the command line.
func (s *settings) nameVariables(err error) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	for _, flag := range s.fromEnvironment {
		// One flag's name can be part of another's.
		if regexp.MustCompile(`--` + flag + `($|[^\w-])|(^|[^\w-])` + flag + ` is `).MatchString(message) {
			err = fmt.Errorf("%w\n--%s was set by %s", err, flag, variableOf(flag))
		}
	}
	return err
}
