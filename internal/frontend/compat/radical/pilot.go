package radical

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

// pilotFields are those that RADICAL-Pilot knows. Many make no difference to a replay.
var pilotFields = strings.Fields(`
	uid resource runtime nodes cores gpus backup_nodes memory queue project job_name access_schema sandbox cleanup
	exit_on_error input_staging output_staging prepare_env app_comm enable_ep reconfig_src candidate_hosts layout
`)

var refusedPilotFields = map[string]string{"services": "a pilot's services"}

// resourceConfig is what matters of RADICAL-Pilot's configuration of a site.
type resourceConfig struct {
	Endpoint      string          `json:"job_manager_endpoint"`
	DefaultSchema string          `json:"default_schema"`
	Schemas       json.RawMessage `json:"schemas"`
	CoresPerNode  int             `json:"cores_per_node"`
	DefaultQueue  string          `json:"default_queue"`
}

// configOf reads the user's own configuration of a label such as anl.polaris. What cannot be read stays empty.
func configOf(label, schema string) resourceConfig {
	domain, host, _ := strings.Cut(label, ".")
	home, _ := os.UserHomeDir()
	file := filepath.Join(home, ".radical", "pilot", "configs", "resource_"+filepath.Base(domain)+".json")
	data, _ := os.ReadFile(file)
	var hosts map[string]resourceConfig
	_ = json.Unmarshal(commentLine().ReplaceAll(data, nil), &hosts)
	config := hosts[host]

	var schemas map[string]resourceConfig
	_ = json.Unmarshal(config.Schemas, &schemas)
	schema = cmp.Or(schema, config.DefaultSchema)
	config.Endpoint = cmp.Or(schemas[schema].Endpoint, config.Endpoint)
	return config
}

// systemOfScheme has the parts of an endpoint's scheme, such as slurm+ssh, that name a batch system.
var systemOfScheme = map[string]string{
	"fork":   "local",
	"slurm":  "slurm",
	"lsf":    "lsf",
	"pbs":    "pbs",
	"pbspro": "pbs",
	"torque": "pbs",
	"cobalt": "cobalt",
	"sge":    "gridengine",
	"condor": "htcondor",
}

// systemFor goes by the configuration, or else by what is installed here.
func systemFor(d *description, label string, config resourceConfig) batch.System {
	scheme, _, _ := strings.Cut(config.Endpoint, ":")
	for part := range strings.SplitSeq(scheme, "+") {
		if system, err := systems.Named(systemOfScheme[part]); err == nil {
			return system
		}
	}
	if scheme != "" {
		d.refuse("resource", "muster cannot submit to %s: add a pool, and name it with --pool", config.Endpoint)
		return systems.Local
	}
	if strings.HasPrefix(label, "local.") {
		return systems.Local
	}
	installed := systems.Installed()
	// Several systems have a command called qsub, so finding it does not tell which one this is.
	if len(installed) == 0 || installed[0].(batch.Commanded).SubmitCommand() == "qsub" {
		d.refuse("resource", "it is not clear which batch system serves %q here: "+
			"describe it in ~/.radical/pilot/configs, or use --pool", label)
		return systems.Local
	}
	return installed[0]
}

// Pools returns one for each pilot. nodeCPUs is the size of the site's nodes, if the user has said.
func (s *Session) Pools(nodeCPUs int) (pools []*pb.PoolSpec, _ error) {
	for _, d := range s.pilots {
		pools = append(pools, poolOf(d, nodeCPUs))
		if d.err != nil {
			return nil, d.err
		}
	}
	return pools, nil
}

func poolOf(d *description, nodeCPUs int) *pb.PoolSpec {
	const most = 1 << 24
	const defaultMinutes = 10
	label := d.text("resource")
	config := configOf(label, d.text("access_schema"))
	system := systemFor(d, label, config)
	nodeCPUs = cmp.Or(nodeCPUs, max(0, config.CoresPerNode))
	nodes, cpus := pilotShape(d.count("nodes", most), d.count("cores", most), nodeCPUs, system == systems.Local)
	gpus := divideUp(d.count("gpus", most), nodes)
	minutes := cmp.Or(d.number("runtime", 0, 1e6), defaultMinutes)
	pool := &pb.PoolSpec{
		Name:      pilotFile().FindStringSubmatch(filepath.Base(d.file))[1],
		System:    system.Name(),
		Nodes:     uint32(nodes),
		MaxPilots: 1,
		Resources: &pb.Resources{MilliCpus: int64(cpus) * units.Milli, MilliGpus: int64(gpus) * units.Milli},
		TimeLimit: int64(minutes * float64(time.Minute)),
	}
	if charged, ok := system.(batch.Charged); ok {
		queueFlag, projectFlag := charged.ChargeFlags()
		if queue := cmp.Or(d.text("queue"), config.DefaultQueue); queue != "" {
			pool.NativeArguments = append(pool.NativeArguments, []byte(queueFlag), []byte(queue))
		}
		if project := d.text("project"); project != "" {
			pool.NativeArguments = append(pool.NativeArguments, []byte(projectFlag), []byte(project))
		}
	}
	return pool
}

// pilotShape returns how many nodes a pilot has, and the CPUs of each. It has asked for nodes, or for cores in all.
// Each number is 0 if it is not known.
func pilotShape(askedNodes, askedCores, nodeCPUs int, isLocal bool) (nodes, cpus int) {
	if askedNodes > 0 && !isLocal {
		return askedNodes, nodeCPUs
	}
	cores := cmp.Or(askedCores, askedNodes*nodeCPUs)
	isOneNode := isLocal || nodeCPUs == 0 || cores < nodeCPUs
	if isOneNode {
		return 1, cores
	}
	return divideUp(cores, nodeCPUs), nodeCPUs
}

func divideUp(a, b int) int { return (a + b - 1) / b }
