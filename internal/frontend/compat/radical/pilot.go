package radical

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/base/units"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/batch/systems"
	"github.com/muster-hpc/muster/internal/model/pb"
)

var pilotFields = strings.Fields(`uid resource runtime nodes cores gpus backup_nodes memory queue project job_name access_schema sandbox cleanup
	exit_on_error input_staging output_staging prepare_env app_comm enable_ep reconfig_src candidate_hosts layout`)

var refusedPilotFields = map[string]string{"services": "a pilot's services"}

// site is what matters of a resource's configuration.
type site struct {
	Endpoint      string          `json:"job_manager_endpoint"`
	DefaultSchema string          `json:"default_schema"`
	Schemas       json.RawMessage `json:"schemas"`
	CoresPerNode  int             `json:"cores_per_node"`
	DefaultQueue  string          `json:"default_queue"`
}

// configOf reads the user's own configuration of a label such as anl.polaris, if there is one.
func configOf(label, schema string) (config site) {
	domain, host, _ := strings.Cut(label, ".")
	home, _ := os.UserHomeDir()
	data, _ := os.ReadFile(filepath.Join(home, ".radical", "pilot", "configs", "resource_"+filepath.Base(domain)+".json"))
	var hosts map[string]site
	var schemas map[string]site
	_ = json.Unmarshal(commentLine().ReplaceAll(data, nil), &hosts)
	config = hosts[host]
	_ = json.Unmarshal(config.Schemas, &schemas)
	config.Endpoint = cmp.Or(schemas[cmp.Or(schema, config.DefaultSchema)].Endpoint, config.Endpoint)
	return config
}

// systemOfScheme has the parts of an endpoint's scheme, such as slurm+ssh, that name a batch system.
var systemOfScheme = map[string]string{
	"fork": "local", "slurm": "slurm", "pbs": "pbs", "pbspro": "pbs", "torque": "pbs", "cobalt": "cobalt", "sge": "gridengine", "condor": "htcondor",
}

func systemFor(d *description, label string, config site) batch.System {
	scheme, _, _ := strings.Cut(config.Endpoint, ":")
	for part := range strings.SplitSeq(scheme, "+") {
		if system, err := systems.Named(systemOfScheme[part]); err == nil {
			return system
		}
	}
	installed := systems.Installed()
	switch {
	case scheme != "":
		d.refuse("resource", "muster cannot submit to %s: add a pool, and name it with --pool", config.Endpoint)
	case strings.HasPrefix(label, "local."):
	// Several have a command of the same name.
	case len(installed) == 0 || installed[0].(batch.Commanded).SubmitCommand() == "qsub":
		d.refuse("resource", "it is not clear which batch system serves %q here: describe it in ~/.radical/pilot/configs, or use --pool", label)
	default:
		return installed[0]
	}
	return systems.Local
}

// Pools returns one for each pilot. nodeCPUs is the size of the site's nodes, if the user has said.
func (s *Session) Pools(nodeCPUs int) (pools []*pb.PoolSpec, _ error) {
	const most = 1 << 24
	for _, d := range s.pilots {
		label := d.text("resource")
		config := configOf(label, d.text("access_schema"))
		system, cpus := systemFor(d, label, config), cmp.Or(nodeCPUs, max(0, config.CoresPerNode))
		nodes, cores := d.count("nodes", most), d.count("cores", most)
		if nodes == 0 || system == systems.Local {
			if cores = cmp.Or(cores, nodes*cpus); system == systems.Local || cpus == 0 || cores < cpus {
				cpus = cores
			}
			nodes = max(1, (cores+cpus-1)/max(1, cpus))
		}
		pool := &pb.PoolSpec{
			Name: pilotFile().FindStringSubmatch(filepath.Base(d.file))[1], System: system.Name(), Nodes: uint32(nodes), MaxPilots: 1,
			Resources: &pb.Resources{MilliCpus: int64(cpus) * units.Milli, MilliGpus: int64((d.count("gpus", most)+nodes-1)/nodes) * units.Milli},
			TimeLimit: int64(cmp.Or(d.number("runtime", 0, 1e6), 10) * float64(time.Minute)),
		}
		if charged, has := system.(batch.Charged); has {
			queue, project := charged.ChargeFlags()
			for _, argument := range [][]string{{queue, cmp.Or(d.text("queue"), config.DefaultQueue)}, {project, d.text("project")}} {
				if argument[1] != "" {
					pool.NativeArguments = slices.Concat(pool.NativeArguments, text.Bytes(argument))
				}
			}
		}
		if pools = append(pools, pool); d.err != nil {
			return nil, d.err
		}
	}
	return pools, nil
}
