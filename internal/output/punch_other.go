//go:build !linux

package output

import "errors"

func punch(string, int64, int64) error { return errors.ErrUnsupported }
