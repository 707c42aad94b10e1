package classad

type Value struct{ text string }

func Bool(b bool) Value         { return Value{} }
func Int(n int64) Value         { return Value{} }
func Real(x float64) Value      { return Value{} }
func String(s string) Value     { return Value{s} }
func List(items ...Value) Value { return Value{} }
func Literal(text string) Value { return Value{text} }
func (v Value) String() string  { return v.text }
