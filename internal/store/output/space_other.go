//go:build !linux

package output

import (
	"errors"
	"os"
)

func punch(string, int64, int64) error { return errors.ErrUnsupported }

func uncache(*os.File, int64, int64) {}
