//go:build !linux

package main

import "errors"

func newCgroup(int) (string, error) { return "", errors.ErrUnsupported }

func outsideHeap(int) ([]byte, error) { return nil, errors.ErrUnsupported }
