// Package e2e holds the tests that need a browser, a gateway or another heavy
// tool. It is a module of its own, so that a program that embeds the library
// does not inherit their dependencies.
package e2e
