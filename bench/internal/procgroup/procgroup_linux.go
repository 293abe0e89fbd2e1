package procgroup

import "syscall"

// dieWithParent covers the ends that this command cannot catch, such as SIGKILL.
func dieWithParent(end syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: end}
}
