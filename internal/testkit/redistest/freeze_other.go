//go:build !unix

package redistest

// Freeze skips the test, since only Unix can stop a process.
func (s *Server) Freeze() { s.t.Skip("this system cannot stop a process") }

// Thaw undoes Freeze.
func (s *Server) Thaw() {}
