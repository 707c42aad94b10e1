// Package classad reads and evaluates ClassAd expressions as HTCondor's command line does.
package classad

import (
	"iter"
	"time"
)

type Expr struct{ source string }

type SyntaxError struct{ Column int }

func (e *SyntaxError) Error() string { return "syntax error" }

func Parse(source string) (*Expr, error)                                    { return &Expr{source}, nil }
func (e *Expr) String() string                                              { return e.source }
func (e *Expr) Eval(ad Ad, now time.Time) Value                             { return Value{} }
func (e *Expr) Matches(ad Ad, now time.Time) bool                           { return false }
func (e *Expr) WhyNone(ads iter.Seq[Ad], noun string, now time.Time) string { return "" }
