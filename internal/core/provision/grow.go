package provision

import "slices"

// grow submits one pilot at a time, so that a pool that cannot submit fails once, not once for each pilot.
func (r *review) grow(pool *Pool) {
	spec := pool.Spec
	if spec.Paused || r.Now < pool.RetryAt || r.OpenPilots(pool) >= int(spec.MaxPilots) {
		return
	}
	wantsAnyHost := r.gangs.grow[pool] || r.currentPilots(pool) < int(spec.MinPilots)
	var avoid []string
	if !wantsAnyHost {
		avoid = r.unwantedHosts(pool)
	}
	isBusy := false
	for _, p := range r.Pilots {
		if p.Pool == pool {
			isBusy = isBusy || p.IsBusy || r.ending[p]
			avoid = append(avoid, p.BatchID)
		}
	}
	isFree := func(host string) bool { return !slices.Contains(avoid, host) }
	if len(spec.Hosts) > 0 && !slices.ContainsFunc(spec.Hosts, isFree) {
		return
	}
	// Even a busy pool takes its part of the demand, which it will soon ask for, so that the next pool does not.
	isUseful := r.cover(r.unmet, pool, pool.Shape, int(spec.Nodes), r.bestFor(pool))
	if !isBusy && (isUseful || wantsAnyHost) {
		r.Submit = append(r.Submit, Submit{pool, avoid})
	}
}

// unwantedHosts returns those of a pool's list that no waiting task would accept. A requirement that accepts none by
// its listed name rules out none, as a host may call itself otherwise.
func (r *review) unwantedHosts(pool *Pool) []string {
	hosts := pool.Spec.Hosts
	if len(hosts) == 0 {
		return nil
	}
	var unwanted []string
	for _, w := range r.unmet {
		if w.tasks == 0 || !pool.CanHold(w.class, r.Now) {
			continue
		}
		refused := slices.DeleteFunc(slices.Clone(hosts), func(entry string) bool {
			return w.class.Requirement.Accepts(pool.futureAd(pool.Shape, listedHost(entry, pool.Shape), r.Now), r.Now)
		})
		if len(refused) == len(hosts) {
			return nil
		}
		if unwanted != nil {
			refused = slices.DeleteFunc(refused, func(entry string) bool { return !slices.Contains(unwanted, entry) })
		}
		if len(refused) == 0 {
			return nil
		}
		unwanted = refused
	}
	return unwanted
}
