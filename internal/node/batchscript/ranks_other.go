//go:build !linux

package batchscript

import "syscall"

func rankAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
