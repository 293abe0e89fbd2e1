package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
)

const limiterNames = string(contender.None + "," + handSet + "," + contender.Ours)

func serverNames() string {
	var names []string
	for _, s := range servers(0) {
		names = append(names, s.Name)
	}
	return strings.Join(append(names, llamaName, waitName), ",")
}

// suites returns what o asks for.
func (o options) suites() (suites []suite, _ error) {
	names, namesErr := choose[string]("-servers", o.servers, serverNames())
	limiters, limitersErr := choose[contender.Limiter]("-limiters", o.limiters, limiterNames)
	if err := errors.Join(namesErr, limitersErr); err != nil {
		return nil, err
	}
	withoutRule := slices.DeleteFunc(slices.Clone(limiters), func(l contender.Limiter) bool { return l == handSet })
	switch {
	case o.maxPhase != 0 && o.maxPhase < time.Second:
		return nil, fmt.Errorf("-max-phase is %v: give 1s or more", o.maxPhase)
	case o.timeline && o.interval < 10*time.Millisecond:
		return nil, fmt.Errorf("-interval is %v: give 10ms or more", o.interval)
	case o.check && !slices.Contains(limiters, contender.Ours):
		return nil, errors.New("-check has no run with a target: add ours to -limiters")
	case o.check && slices.Contains(names, llamaName) && !slices.Contains(limiters, handSet):
		return nil, fmt.Errorf("-check compares %s with the rule: add %s to -limiters", llamaName, handSet)
	case len(withoutRule) == 0 && o.servers != llamaName:
		return nil, fmt.Errorf("only %s plays %s: give it alone in -servers, or add to -limiters", llamaName, handSet)
	}
	var chosen surges
	for _, s := range servers(o.maxPhase) {
		if slices.Contains(names, s.Name) {
			chosen = append(chosen, s.trials(withoutRule)...)
		}
	}
	if len(chosen) > 0 {
		suites = append(suites, chosen)
	}
	if slices.Contains(names, llamaName) {
		suites = append(suites, llamaSuite(limiters))
	}
	if slices.Contains(names, waitName) {
		suites = append(suites, waitSuite(withoutRule))
	}
	return suites, nil
}

// choose splits a flag's list, which must hold only what the list known does.
func choose[Name ~string](flag, list, known string) (names []Name, _ error) {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(strings.Split(known, ","), name) {
			return nil, fmt.Errorf("%s has %q: choose from %s", flag, name, known)
		}
		names = append(names, Name(name))
	}
	return names, nil
}
