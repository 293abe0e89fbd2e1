// Package bench measures adaptived beside its peers. It is a module of its own,
// so that the peers stay out of users' go.mod. `make help` lists the benchmarks.
package bench
