//go:build !linux

package crew

import "syscall"

// dieWithParent asks for nothing: only Linux offers it.
func dieWithParent(syscall.Signal) *syscall.SysProcAttr { return nil }
