// Package bench measures adaptived beside its peers. It is a module of its own,
// so that the peers stay out of users' go.mod.
//
//	go run ./cmd/speed      what a decision costs
//	go run ./cmd/overload   goodput in each overload scenario, over real HTTP
package bench
