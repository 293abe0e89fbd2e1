//go:build unix

package redistest

import "syscall"

// Freeze stops the server's process. Its connections stay open, and nothing answers.
func (s *Server) Freeze() {
	s.t.Helper()
	check(s.t, s.process.Process.Signal(syscall.SIGSTOP))
}

// Thaw undoes Freeze.
func (s *Server) Thaw() {
	s.t.Helper()
	check(s.t, s.process.Process.Signal(syscall.SIGCONT))
}
