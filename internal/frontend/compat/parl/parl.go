// Package parl serves the routes of PARL's monitor and log server.
package parl

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	muster "github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

const loadPoints = 10

// AddFlags adds PARL's spelling of the flag port, and explains the one that muster has no use for.
func AddFlags(flags *pflag.FlagSet, port string) {
	flags.Func("monitor_port", "the `PORT`, as for --"+port, func(value string) error { return flags.Set(port, value) })
	flags.Func("address", "", func(string) error {
		return errors.New("muster finds its server through the workspace: use --workspace DIR, or leave it out for the default one")
	})
	flags.Lookup("address").Hidden = true
}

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

func newWorker(name string, readings []*pb.Gauges) worker {
	w := worker{Hostname: name, LoadTime: []string{}, LoadValue: []float64{}}
	for _, g := range readings[max(0, len(readings)-loadPoints):] {
		w.LoadTime, w.LoadValue = append(w.LoadTime, time.Unix(0, g.Time).Format(time.TimeOnly)), append(w.LoadValue, hundredths(float64(g.Load)))
		w.UsedMemory, w.VacantMemory = hundredths(float64(g.MemoryUsedMib)/1024), hundredths(float64(g.MemoryMib-g.MemoryUsedMib)/1024)
		w.UsedGPUMemory, w.VacantGPUMemory = g.GpuMemoryUsedMib, g.GpuMemoryMib-min(g.GpuMemoryUsedMib, g.GpuMemoryMib)
	}
	return w
}

func clientID(c *pb.Client) string {
	return fmt.Sprintf("%s_%d", c.Origin.GetHost(), c.Origin.GetPid())
}

// origin is the monitor's address as the caller knows it.
func origin(request *http.Request) string {
	if request.TLS != nil {
		return "https://" + request.Host
	}
	return "http://" + request.Host
}

func describe(f *feed.Feed, request *http.Request) (any, error) {
	state, errState := f.State()
	list, errWorkers := f.Workers(loadPoints, false)
	clients, errClients := f.Clients()
	answer := cluster{
		Workers: []worker{newWorker("Master", list.GetServer())}, Clients: []client{}, ClientJobs: map[string]map[string]string{}, ServerUp: state.Running,
	}
	for _, each := range list.GetWorkers() {
		n := each.Node
		w, offer := newWorker(fmt.Sprintf("%s:%d", n.Offer.Name, n.Id), each.Readings), n.Offer.Resources
		w.UsedCPUs, w.VacantCPUs = units.FromMilli(n.Used.GetMilliCpus()), units.FromMilli(max(0, offer.GetMilliCpus()-n.Used.GetMilliCpus()))
		w.UsedGPUs, w.VacantGPUs = units.FromMilli(n.Used.GetMilliGpus()), units.FromMilli(max(0, offer.GetMilliGpus()-n.Used.GetMilliGpus()))
		answer.CPUs, answer.VacantCPUs = answer.CPUs+units.FromMilli(offer.GetMilliCpus()), answer.VacantCPUs+w.VacantCPUs
		answer.GPUs, answer.VacantGPUs = answer.GPUs+units.FromMilli(offer.GetMilliGpus()), answer.VacantGPUs+w.VacantGPUs
		answer.Workers = append(answer.Workers, w)
	}
	for _, c := range clients {
		seconds, id := int(max(0, state.Now.Sub(time.Unix(0, c.Since)).Seconds())), clientID(c)
		answer.Clients = append(answer.Clients, client{
			FilePath: c.Origin.GetScript(), Actors: c.Tasks.GetRunning(), Time: fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60),
			Address: c.Origin.GetHost(), Hostname: c.Origin.GetHost(), Logs: origin(request) + "/logs?client_id=" + url.QueryEscape(id),
		})
		answer.ClientJobs[id] = map[string]string{}
		for _, job := range c.Jobs {
			answer.ClientJobs[id][fmt.Sprint(job)] = request.Host
		}
	}
	return answer, errors.Join(errState, errWorkers, errClients)
}

func jobsOf(f *feed.Feed, request *http.Request) (any, error) {
	clients, err := f.Clients()
	jobs := []map[string]any{}
	for _, c := range clients {
		for i := 0; i < len(c.Jobs) && clientID(c) == request.FormValue("client_id"); i++ {
			jobs = append(jobs, map[string]any{
				"id": len(jobs), "job_id": fmt.Sprint(c.Jobs[i]), "log_url": fmt.Sprintf("%s/get-log?job_id=%d", origin(request), c.Jobs[i]),
				"download_url": fmt.Sprintf("%s/download-log?job_id=%d", origin(request), c.Jobs[i]),
			})
		}
	}
	return jobs, err
}

func logOf(f *feed.Feed, request *http.Request) (any, error) {
	tail, err := f.Tail(request.FormValue("job_id"))
	lines, _ := feed.Lines(tail)
	var log strings.Builder
	for _, line := range lines {
		log.WriteString(line.Text + "\n")
	}
	return map[string]string{"message": "ok", "log": log.String()}, err
}

// AddRoutes needs the monitor's own routes /clients and /jobs/TARGET/download.
func AddRoutes(routes *http.ServeMux, f *feed.Feed) {
	for path, read := range map[string]func(*feed.Feed, *http.Request) (any, error){"/cluster": describe, "/get-jobs": jobsOf, "/get-log": logOf} {
		routes.HandleFunc("GET "+path, func(response http.ResponseWriter, request *http.Request) {
			answer, err := read(f, request)
			response.Header().Set("Content-Type", "application/json")
			if err != nil {
				answer = map[string]string{"message": err.Error()}
				response.WriteHeader(map[bool]int{true: http.StatusBadRequest, false: http.StatusInternalServerError}[errors.Is(err, muster.ErrInvalid)])
			}
			_ = json.NewEncoder(response).Encode(answer)
		})
	}
	routes.HandleFunc("GET /logs", func(response http.ResponseWriter, request *http.Request) {
		request.URL.Path = "/clients"
		routes.ServeHTTP(response, request)
	})
	routes.HandleFunc("GET /download-log", func(response http.ResponseWriter, request *http.Request) {
		request.URL.Path = "/jobs/" + request.FormValue("job_id") + "/download"
		routes.ServeHTTP(response, request)
	})
}
