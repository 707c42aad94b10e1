package parl

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// loadPoints is how many readings of its load each worker has.
const loadPoints = 10

// A worker is a node. Its memory is in GiB, and that of its GPUs in MiB.
type worker struct {
	Hostname        string    `json:"hostname"`
	UsedCPUs        float64   `json:"used_cpus"`
	VacantCPUs      float64   `json:"vacant_cpus"`
	UsedMemory      float64   `json:"used_memory"`
	VacantMemory    float64   `json:"vacant_memory"`
	LoadTime        []string  `json:"load_time"`
	LoadValue       []float64 `json:"load_value"`
	UsedGPUs        float64   `json:"used_gpus"`
	VacantGPUs      float64   `json:"vacant_gpus"`
	UsedGPUMemory   uint32    `json:"used_gpu_memory"`
	VacantGPUMemory uint32    `json:"vacant_gpu_memory"`
}

type client struct {
	FilePath string `json:"file_path"`
	Actors   int64  `json:"actor_num"`
	Time     string `json:"time"`
	Address  string `json:"client_address"`
	Hostname string `json:"client_hostname"`
	Logs     string `json:"log_monitor_url"`
}

// cluster is the answer of /cluster.
type cluster struct {
	Workers    []worker                     `json:"workers"`
	Clients    []client                     `json:"clients"`
	CPUs       float64                      `json:"total_cpus"`
	VacantCPUs float64                      `json:"total_vacant_cpus"`
	GPUs       float64                      `json:"total_gpus"`
	VacantGPUs float64                      `json:"total_vacant_gpus"`
	ClientJobs map[string]map[string]string `json:"client_jobs"`
	// ServerUp is muster's own. PARL gives old figures with no sign.
	ServerUp bool `json:"server_up"`
}

func hundredths(x float64) float64 { return math.Round(x*100) / 100 }

func getCluster(f *feed.Feed, request *http.Request) (any, error) {
	state, err := f.State()
	if err != nil {
		return nil, err
	}
	workers, err := f.Workers(loadPoints, false)
	if err != nil {
		return nil, err
	}
	clients, err := f.Clients()
	if err != nil {
		return nil, err
	}
	answer := cluster{
		Workers:    []worker{newWorker("Master", workers.Server)},
		Clients:    []client{},
		ClientJobs: map[string]map[string]string{},
		ServerUp:   state.Running,
	}
	for _, w := range workers.Workers {
		answer.addNode(w.Node, w.Readings)
	}
	for _, c := range clients {
		answer.addClient(c, state.Now, request)
	}
	return answer, nil
}

// newWorker takes the load from the last readings, and the memory from the very last.
func newWorker(name string, readings []*pb.Gauges) worker {
	w := worker{Hostname: name, LoadTime: []string{}, LoadValue: []float64{}}
	if len(readings) == 0 {
		return w
	}
	for _, g := range readings[max(0, len(readings)-loadPoints):] {
		w.LoadTime = append(w.LoadTime, time.Unix(0, g.Time).Format(time.TimeOnly))
		w.LoadValue = append(w.LoadValue, hundredths(float64(g.Load)))
	}
	last := readings[len(readings)-1]
	w.UsedMemory = hundredths(float64(last.MemoryUsedMib) / 1024)
	w.VacantMemory = hundredths(float64(last.MemoryMib-last.MemoryUsedMib) / 1024)
	w.UsedGPUMemory = last.GpuMemoryUsedMib
	w.VacantGPUMemory = last.GpuMemoryMib - min(last.GpuMemoryUsedMib, last.GpuMemoryMib)
	return w
}

func (c *cluster) addNode(n *pb.Node, readings []*pb.Gauges) {
	offer := n.Offer.Resources
	w := newWorker(fmt.Sprintf("%s:%d", n.Offer.Name, n.Id), readings)
	w.UsedCPUs = units.FromMilli(n.Used.GetMilliCpus())
	w.VacantCPUs = units.FromMilli(max(0, offer.GetMilliCpus()-n.Used.GetMilliCpus()))
	w.UsedGPUs = units.FromMilli(n.Used.GetMilliGpus())
	w.VacantGPUs = units.FromMilli(max(0, offer.GetMilliGpus()-n.Used.GetMilliGpus()))
	c.Workers = append(c.Workers, w)
	c.CPUs += units.FromMilli(offer.GetMilliCpus())
	c.VacantCPUs += w.VacantCPUs
	c.GPUs += units.FromMilli(offer.GetMilliGpus())
	c.VacantGPUs += w.VacantGPUs
}

func (c *cluster) addClient(listed *pb.Client, now time.Time, request *http.Request) {
	id := clientID(listed)
	seconds := int(max(0, now.Sub(time.Unix(0, listed.Since)).Seconds()))
	c.Clients = append(c.Clients, client{
		FilePath: listed.Origin.GetScript(),
		Actors:   listed.Tasks.GetRunning(),
		Time:     fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60),
		Address:  listed.Origin.GetHost(),
		Hostname: listed.Origin.GetHost(),
		Logs:     origin(request) + "/logs?client_id=" + url.QueryEscape(id),
	})
	c.ClientJobs[id] = map[string]string{}
	for _, job := range listed.Jobs {
		c.ClientJobs[id][fmt.Sprint(job)] = request.Host
	}
}
