package classad

// Ad is a set of named values. The zero value is empty and ready for use. Copies share their storage, so call Set on
// only one of them.
type Ad struct {
	// Ads are small and most are read once, so a scan beats building a map.
	attributes []attribute
}

type attribute struct {
	name  string
	value Value
}

// NewAd has room for so many attributes.
func NewAd(room int) Ad { return Ad{make([]attribute, 0, room)} }

// Emptied returns an ad that takes over this one's memory.
func (a *Ad) Emptied() Ad { return Ad{a.attributes[:0]} }

// Add is a quicker Set, for a name that the ad is known to lack.
func (a *Ad) Add(name string, v Value) { a.attributes = append(a.attributes, attribute{name, v}) }

// Set gives an attribute its value, in place of any earlier one. Names ignore case.
func (a *Ad) Set(name string, v Value) {
	if known := a.find(name); known != nil {
		*known = attribute{name, v}
		return
	}
	if a.attributes == nil {
		a.attributes = make([]attribute, 0, 16)
	}
	a.Add(name, v)
}

func (a *Ad) find(name string) *attribute {
	for i := range a.attributes {
		if equalFold(a.attributes[i].name, name) {
			return &a.attributes[i]
		}
	}
	return nil
}
