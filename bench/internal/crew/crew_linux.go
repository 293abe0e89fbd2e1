package crew

import "syscall"

// dieWithParent covers the ends that this command cannot catch, such as SIGKILL.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
