package runqueue

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/model/resource"
)

// TestMain makes rapid's checks few and repeatable, unless flags say otherwise.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "500")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

func domain(gpus []int, cores ...[]int) Domain { return Domain{Cores: cores, GPUs: gpus} }

// singles is a domain of cores with one thread each.
func singles(gpus []int, cpus ...int) Domain {
	return domain(gpus, slices.Collect(slices.Chunk(cpus, 1))...)
}

var (
	flat        = []Domain{singles(nil, 0, 1, 2, 3)}
	blocked     = []Domain{singles(nil, 0, 1, 2, 3), singles(nil, 4, 5, 6, 7)}
	interleaved = []Domain{singles(nil, 0, 2, 4, 6), singles(nil, 1, 3, 5, 7)}
	uneven      = []Domain{singles(nil, 0), singles(nil, 1, 2), singles(nil, 3, 4, 5), singles(nil, 6, 7, 8, 9)}
	smt         = []Domain{domain(nil, []int{0, 4}, []int{1, 5}), domain(nil, []int{2, 6}, []int{3, 7})}
	wideSMT     = []Domain{domain(nil, []int{0, 1}, []int{2, 3}, []int{4, 5}, []int{6, 7})}
	masked      = []Domain{domain(nil, []int{0, 4}, []int{1}, []int{2, 6})}
	fourGPUs    = []Domain{singles([]int{2, 3}, 0, 1, 2, 3), singles([]int{0, 1}, 4, 5, 6, 7)}
	oneSided    = []Domain{singles([]int{1}, 0, 1), singles(nil, 2, 3)}
)

// roomOf offers 100 CPUs and four GPUs, whatever the domains have.
func roomOf(domains []Domain) room {
	topology := &Topology{Domains: domains}
	return newRoom(resource.Amount{MilliCPUs: 100_000, MilliGPUs: 4000}, func() *Topology { return topology })
}

func TestPinning(t *testing.T) {
	for name, test := range map[string]struct {
		domains []Domain
		// A step is CPUS or CPUS+GPUS to book a task, or -N to end the Nth.
		steps, want string
	}{
		"no topology":                    {flat, "1 2 1", "[0] [1 2] [3]"},
		"no CPUs":                        {nil, "1+1", "[]+[0]"},
		"blocked numbers":                {blocked, "3 3 1 1", "[0 1 2] [4 5 6] [3] [7]"},
		"interleaved numbers":            {interleaved, "3 4", "[0 2 4] [1 3 5 7]"},
		"best fit keeps a domain whole":  {blocked, "4 1 -1 2 4", "[0 1 2 3] [4] [5 6] [0 1 2 3]"},
		"the smallest domain that fits":  {uneven, "3 2", "[3 4 5] [1 2]"},
		"as few domains as possible":     {uneven, "7", "[3 4 5 6 7 8 9]"},
		"a span uses up small domains":   {uneven, "5 5", "[0 6 7 8 9] [1 2 3 4 5]"},
		"a span rather than sharing":     {blocked, "3 3 2", "[0 1 2] [4 5 6] [3 7]"},
		"whole cores":                    {smt, "2 4 2", "[0 4] [2 3 6 7] [1 5]"},
		"idle cores for 1-CPU tasks":     {smt, "1 1 1 1 1 1", "[0] [1] [2] [3] [4] [5]"},
		"a whole core before best fit":   {smt, "1 1 2", "[0] [1] [2 6]"},
		"one domain before whole cores":  {smt, "1 1 1 3", "[0] [1] [2] [3 6 7]"},
		"odd threads share a split core": {wideSMT, "3 3 2", "[0 1 2] [3 4 5] [6 7]"},
		"a lone thread for a 1-CPU task": {masked, "1 2 2", "[1] [0 4] [2 6]"},
		"a lone thread for an odd one":   {masked, "3 2", "[0 1 4] [2 6]"},
		"fractions spread, then share":   {flat, "0.5 0.25 1.5 0.5", "[0] [1] [2 3] [1]"},
		"more CPUs than there are":       {flat, "6 1", "[0 1 2 3] [0]"},
		"sharing stays in a domain":      {blocked, "4 3 3", "[0 1 2 3] [4 5 6] [4 5 7]"},

		"next to the GPU":               {fourGPUs, "1+1 1+1 1+1", "[0]+[2] [1]+[3] [4]+[0]"},
		"the GPU follows the CPUs":      {fourGPUs, "3 2+1", "[0 1 2] [4 5]+[0]"},
		"two GPUs in one domain":        {fourGPUs, "1+1 1+2", "[0]+[2] [4]+[0 1]"},
		"two GPUs together, if far":     {fourGPUs, "4 1+1 1+2", "[0 1 2 3] [4]+[0] [5]+[2 3]"},
		"three GPUs, most of them near": {fourGPUs, "1+3", "[0]+[0 2 3]"},
		"a fraction follows its GPU":    {fourGPUs, "3 2+0.5 1+0.5", "[0 1 2] [4 5]+[0] [6]+[0]"},
		"the fullest GPU, even if far":  {fourGPUs, "4+0.5 1+0.5", "[0 1 2 3]+[2] [4]+[2]"},
		"CPUs next to a GPU are kept":   {oneSided, "2 2+1", "[2 3] [0 1]+[1]"},
		"GPUs whose place is unknown":   {oneSided, "1+1 1+1 1+2", "[0]+[1] [1]+[0] [2]+[2 3]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := roomOf(test.domains)
			var bookings []Booking
			var got []string
			for step := range strings.FieldsSeq(test.steps) {
				var cpus, gpus float64
				_, _ = fmt.Sscanf(step, "%f+%f", &cpus, &gpus)
				if cpus < 0 {
					r.release(bookings[int(-cpus)-1])
					continue
				}
				b, _ := r.book(resource.Amount{MilliCPUs: int64(cpus * 1000), MilliGPUs: int64(gpus * 1000)}, true)
				bookings = append(bookings, b)
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%v+%v", b.CPUs, b.GPUs), "+[]"))
			}
			if got := strings.Join(got, " "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestUnpinnedTasksDoNotAskForTheTopology(t *testing.T) {
	r := newRoom(resource.Amount{MilliCPUs: 1000}, func() *Topology { return nil })
	if _, fits := r.book(resource.Amount{MilliCPUs: 1000}, false); !fits {
		t.Error("the task waits")
	}
}

func drawDomains(t *rapid.T) (domains []Domain, cpus []int) {
	domains = make([]Domain, rapid.IntRange(1, 4).Draw(t, "domains"))
	for i := range domains {
		for _, threads := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 4).Draw(t, "cores") {
			for range threads {
				cpus = append(cpus, len(cpus))
			}
			domains[i].Cores = append(domains[i].Cores, slices.Clone(cpus[len(cpus)-threads:]))
		}
	}
	for device := range 4 {
		if i := rapid.IntRange(-1, len(domains)-1).Draw(t, "place"); i >= 0 {
			domains[i].GPUs = append(domains[i].GPUs, device)
		}
	}
	return domains, cpus
}

func countIn(list, set []int) (count int) {
	for _, x := range list {
		if slices.Contains(set, x) {
			count++
		}
	}
	return count
}

// checkCloseness is for a booking that was made with enough free CPUs.
func checkCloseness(t *rapid.T, domains []Domain, free, gpuChoices []int, b Booking) {
	var sizes []int
	spanned := 0
	couldBeNear, isNear := false, false
	for _, d := range domains {
		cpus := slices.Concat(d.Cores...)
		sizes = append(sizes, countIn(cpus, free))
		spanned += min(1, countIn(cpus, b.CPUs))
		holds := func(someCPUs, someGPUs []int) bool {
			return countIn(cpus, someCPUs) >= len(b.CPUs) && countIn(d.GPUs, someGPUs) >= len(b.GPUs)
		}
		couldBeNear = couldBeNear || holds(free, gpuChoices)
		isNear = isNear || holds(b.CPUs, b.GPUs)
	}
	if couldBeNear && !isNear {
		t.Fatalf("%+v is not in one domain", b)
	}
	slices.Sort(sizes)
	inOneFewer := 0
	for _, size := range sizes[len(sizes)-spanned+1:] {
		inOneFewer += size
	}
	if inOneFewer >= len(b.CPUs) {
		t.Fatalf("%v spans %d domains, with %v free", b.CPUs, spanned, sizes)
	}
}

func TestPinningKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		domains, all := drawDomains(t)
		r := roomOf(domains)
		var held []Booking
		for range 30 {
			if len(held) > 0 && rapid.Bool().Draw(t, "end") {
				i := rapid.IntRange(0, len(held)-1).Draw(t, "task")
				r.release(held[i])
				held = slices.Delete(held, i, i+1)
			}
			need := resource.Amount{
				MilliCPUs: rapid.SampledFrom([]int64{250, 1000, 1500, 2000, 3000, 5000, 9000}).Draw(t, "cpus"),
				MilliGPUs: rapid.SampledFrom([]int64{0, 0, 300, 500, 1000, 2000}).Draw(t, "gpus"),
			}
			load := map[int]int64{}
			for _, b := range held {
				for _, cpu := range b.CPUs {
					load[cpu] += min(b.Need.MilliCPUs, units.Milli)
				}
			}
			foreseen := slices.Clone(r.gpus)
			gpuChoices := foreseen.Choices(need.MilliGPUs)

			b, fits := r.book(need, true)
			if !fits {
				continue
			}
			held = append(held, b)

			foreseen.Take(need.MilliGPUs)
			if !slices.Equal(slices.Sorted(slices.Values(r.gpus)), slices.Sorted(slices.Values(foreseen))) {
				t.Fatalf("the GPUs have %v free, and the server has foreseen %v", r.gpus, foreseen)
			}
			count := min(units.Whole(need.MilliCPUs), len(all))
			if len(b.CPUs) != count || countIn(all, b.CPUs) != count {
				t.Fatalf("%v is not %d different CPUs", b.CPUs, count)
			}
			busiest := slices.MaxFunc(b.CPUs, func(x, y int) int { return cmp.Compare(load[x], load[y]) })
			for _, cpu := range all {
				if load[cpu] < load[busiest] && !slices.Contains(b.CPUs, cpu) {
					t.Fatalf("%v passes over CPU %d, with loads of %v", b.CPUs, cpu, load)
				}
			}
			if load[busiest] == 0 {
				free := slices.DeleteFunc(slices.Clone(all), func(cpu int) bool { return load[cpu] > 0 })
				checkCloseness(t, domains, free, gpuChoices, b)
			}
		}
	})
}
