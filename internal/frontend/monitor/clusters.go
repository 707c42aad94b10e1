package monitor

func (m *monitor) clusters(p *page) (any, error) {
	clusters, err := m.feed.Clusters()
	if err != nil {
		return nil, err
	}
	filter := p.readFilter("cluster", `workers < wanted`, "ready", "failed")
	return newestFirst(p, filter, clusters), nil
}
