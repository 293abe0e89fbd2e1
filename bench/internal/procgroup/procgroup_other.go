//go:build !linux

package procgroup

import "syscall"

// dieWithParent asks for nothing: only Linux offers it.
func dieWithParent(syscall.Signal) *syscall.SysProcAttr { return nil }
