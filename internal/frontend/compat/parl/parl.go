// Package parl serves the routes of PARL's monitor and log server.
package parl

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/api/conn"
	"github.com/muster-hpc/muster/internal/frontend/monitor/feed"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// AddFlags adds --monitor_port, as PARL's name for the flag that port names. It also adds --address, only to say what
// to use in its place.
func AddFlags(flags *pflag.FlagSet, port string) {
	flags.Func("monitor_port", "the `PORT`, as for --"+port, func(value string) error { return flags.Set(port, value) })
	flags.Func("address", "", func(string) error {
		return errors.New("muster finds its server through the workspace: " +
			"use --workspace DIR, or leave it out for the default one")
	})
	flags.Lookup("address").Hidden = true
}

// AddRoutes needs the monitor's own routes /clients and /jobs/TARGET/download.
func AddRoutes(routes *http.ServeMux, f *feed.Feed) {
	routes.Handle("GET /cluster", jsonHandler(f, getCluster))
	routes.Handle("GET /get-jobs", jsonHandler(f, getJobs))
	routes.Handle("GET /get-log", jsonHandler(f, getLog))
	routes.HandleFunc("GET /logs", func(response http.ResponseWriter, request *http.Request) {
		request.URL.Path = "/clients"
		routes.ServeHTTP(response, request)
	})
	routes.HandleFunc("GET /download-log", func(response http.ResponseWriter, request *http.Request) {
		request.URL.Path = "/jobs/" + request.FormValue("job_id") + "/download"
		routes.ServeHTTP(response, request)
	})
}

func jsonHandler(f *feed.Feed, get func(*feed.Feed, *http.Request) (any, error)) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		answer, err := get(f, request)
		if err != nil {
			status := http.StatusInternalServerError
			if errors.Is(err, conn.ErrInvalid) {
				status = http.StatusBadRequest
			}
			response.WriteHeader(status)
			answer = map[string]string{"message": err.Error()}
		}
		_ = json.NewEncoder(response).Encode(answer)
	}
}

// getJobs lists a client's jobs, with the addresses of their logs.
func getJobs(f *feed.Feed, request *http.Request) (any, error) {
	clients, err := f.Clients()
	if err != nil {
		return nil, err
	}
	jobs := []map[string]any{}
	for _, c := range clients {
		if clientID(c) != request.FormValue("client_id") {
			continue
		}
		for _, job := range c.Jobs {
			jobs = append(jobs, map[string]any{
				"id":           len(jobs),
				"job_id":       fmt.Sprint(job),
				"log_url":      fmt.Sprintf("%s/get-log?job_id=%d", origin(request), job),
				"download_url": fmt.Sprintf("%s/download-log?job_id=%d", origin(request), job),
			})
		}
	}
	return jobs, nil
}

// getLog returns the last lines of a job's or a task's output.
func getLog(f *feed.Feed, request *http.Request) (any, error) {
	tail, err := f.Tail(request.FormValue("job_id"))
	if err != nil {
		return nil, err
	}
	lines, _ := feed.Lines(tail)
	var log strings.Builder
	for _, line := range lines {
		log.WriteString(line.Text + "\n")
	}
	return map[string]string{"message": "ok", "log": log.String()}, nil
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
