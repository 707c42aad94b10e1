package mesos

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// messages is the part of the protobuf schema that calls are checked against. A field is name:type, with ! if
// required and * if repeated. An enum lists its values between bars.
var messages = map[string]string{
	"Call": "framework_id:ID type:|UNKNOWN|SUBSCRIBE|TEARDOWN|ACCEPT|DECLINE|REVIVE|KILL|ACKNOWLEDGE|RECONCILE|" +
		"SUPPRESS|MESSAGE|REQUEST|SHUTDOWN subscribe:Subscribe accept:Accept decline:Decline revive:Roles " +
		"suppress:Roles kill:Kill acknowledge:Acknowledge reconcile:Reconcile",
	"ID":        "value!:string",
	"Subscribe": "framework_info!:Framework suppressed_roles*:string",
	"Framework": "user!:string name!:string id:ID failover_timeout:number checkpoint:bool role:string roles*:string " +
		"hostname:string principal:string webui_url:string capabilities*:Capability labels:Labels",
	"Capability": "type:|REVOCABLE_RESOURCES|TASK_KILLING_STATE|GPU_RESOURCES|SHARED_RESOURCES|PARTITION_AWARE|" +
		"MULTI_ROLE|RESERVATION_REFINEMENT|REGION_AWARE",
	"Labels":      "labels*:Label",
	"Label":       "key!:string value:string",
	"Accept":      "offer_ids*:ID operations*:Operation filters:Filters",
	"Decline":     "offer_ids*:ID filters:Filters",
	"Filters":     "refuse_seconds:number",
	"Roles":       "roles*:string",
	"Kill":        "task_id!:ID agent_id:ID kill_policy:KillPolicy",
	"KillPolicy":  "grace_period:Duration",
	"Duration":    "nanoseconds!:number",
	"Acknowledge": "agent_id!:ID task_id!:ID uuid!:bytes",
	"Reconcile":   "tasks*:Kill",
	"Operation":   "type:|LAUNCH launch:Launch",
	"Launch":      "task_infos*:Task",
	"Task": "name!:string task_id!:ID agent_id!:ID resources*:Resource executor:Executor command:Command " +
		"container:Container kill_policy:KillPolicy max_completion_time:Duration labels:Labels data:bytes",
	"Executor":    "executor_id!:ID",
	"Resource":    "name!:string type!:|SCALAR|RANGES|SET|TEXT scalar:Scalar role:string allocation_info:Allocation",
	"Scalar":      "value!:number",
	"Allocation":  "role:string",
	"Command":     "uris*:ID environment:Environment shell:bool value:string arguments*:string user:string",
	"Environment": "variables*:Variable",
	"Variable":    "name!:string value:string",
	"Container":   "type!:|DOCKER|MESOS volumes*:Volume hostname:string docker:Docker mesos:MesosInfo",
	"Volume":      "mode!:|RW|RO container_path!:string host_path:string image:Image source:Source",
	"Source":      "type:|DOCKER_VOLUME|HOST_PATH|SANDBOX_PATH host_path:Path sandbox_path:Path docker_volume:Named",
	"Path":        "path!:string",
	"Docker": "image!:string network:|HOST|BRIDGE|NONE|USER privileged:bool parameters*:Parameter " +
		"force_pull_image:bool",
	"Parameter": "key!:string value!:string",
	"MesosInfo": "image:Image",
	"Image":     "type!:|APPC|DOCKER appc:Named docker:Named cached:bool",
	"Named":     "name!:string",
}

// conform returns what protobuf would keep of a JSON value, and adds the absent required fields to missing.
// Unknown fields vanish without complaint. This also undoes encoding/json's tolerance of names in the wrong case.
func conform(value any, kind, path string, missing *[]string) (any, error) {
	switch v := value.(type) {
	case map[string]any:
		if messages[kind] != "" {
			return conformMessage(v, kind, path, missing)
		}
		return nil, refuse("Not expecting a JSON object for field '%s'", path)
	case string:
		return conformString(v, kind, path)
	case float64:
		if kind == "number" {
			return v, nil
		}
		return nil, refuse("Not expecting a JSON number for field '%s'", path)
	case bool:
		if kind == "bool" {
			return v, nil
		}
		return nil, refuse("Not expecting a JSON boolean for field '%s'", path)
	case []any:
		return nil, refuse("Not expecting a JSON array for field '%s'", path)
	}
	return nil, nil
}

func conformString(value, kind, path string) (any, error) {
	if choices, isEnum := strings.CutPrefix(kind, "|"); isEnum {
		if slices.Contains(strings.Split(choices, "|"), value) {
			return value, nil
		}
		// An unknown value counts as absent.
		return nil, nil
	}
	switch kind {
	case "string":
		return value, nil
	case "bytes":
		_, err := base64.StdEncoding.DecodeString(value)
		return value, err
	case "number":
		return strconv.ParseFloat(value, 64)
	case "bool":
		return strconv.ParseBool(value)
	}
	return nil, refuse("Not expecting a JSON string for field '%s'", path)
}

func conformMessage(object map[string]any, kind, path string, missing *[]string) (any, error) {
	kept := map[string]any{}
	for field := range strings.FieldsSeq(messages[kind]) {
		marked, kind, _ := strings.Cut(field, ":")
		name := strings.TrimRight(marked, "!*")
		at := strings.TrimPrefix(path+"."+name, ".")
		repeated := strings.HasSuffix(marked, "*")
		items, isList := object[name].([]any)
		if !repeated || !isList {
			items = []any{object[name]}
		}
		var values []any
		for _, item := range items {
			value, err := conform(item, kind, at, missing)
			if err != nil {
				return nil, err
			}
			if value != nil {
				values = append(values, value)
			}
		}
		switch {
		case repeated && values != nil:
			kept[name] = values
		case values != nil:
			kept[name] = values[0]
		case strings.HasSuffix(marked, "!"):
			*missing = append(*missing, at)
		}
	}
	return kept, nil
}

// refusal is an error in Mesos's words, which start with a capital.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }
