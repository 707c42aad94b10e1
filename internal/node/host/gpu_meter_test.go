package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/model/resource"
)

func reading(percent, used, total uint32) GPUReading { return GPUReading{&percent, &used, &total} }

func TestAMDsGPUsAreReadInROCmsOrder(t *testing.T) {
	installNvidiaSMI(t, "", "")
	// A cgroup hides the first of eleven, so index 0 is the second.
	devices := make([]string, 11)
	devices[0] = "cgroup"
	files := amdFiles(devices...)
	for i := range devices {
		folder := fmt.Sprintf("sys/class/drm/renderD%d/device/", 128+i)
		files[folder+"gpu_busy_percent"] = fmt.Sprintln(i)
		files[folder+"mem_info_vram_used"] = fmt.Sprintln(i << 30)
		files[folder+"mem_info_vram_total"] = fmt.Sprintln(64 << 30)
	}
	share := machine(t, files, table{amdVariable: "9,0,10,GPU-ab"}).Share(resource.Grant{}, resource.Amount{})
	want := []GPUReading{reading(10, 10240, 65536), reading(1, 1024, 65536), {}, {}}
	if difference := cmp.Diff(want, share.AMDReadings()); difference != "" || !share.HasAMDGPUs() {
		t.Error(difference)
	}
}

func TestWhatNvidiaDoesNotTellIsNotZero(t *testing.T) {
	const output = "0, GPU-aa, 80, 1000, 16000\nUnable to determine the device handle\n2, GPU-cc, [N/A], 500, 8000\n"
	got := Share{GPUs: []string{"GPU-c", "1", "0", "MIG-x"}}.NvidiaReadings(output)
	want := []GPUReading{{nil, new(uint32(500)), new(uint32(8000))}, {}, reading(80, 1000, 16000), {}}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
	held := MemoryByProcess("12, 300\n12, 20\n13, [N/A]\nNo running processes found\n")
	if difference := cmp.Diff(map[int]uint32{12: 320}, held); difference != "" {
		t.Error(difference)
	}
}

func TestIndicesDoNotTellCardsOfDifferentModelsApart(t *testing.T) {
	installNvidiaSMI(t, strings.Replace(queried("ab"), "A100", "T4", 1), "")
	for named, want := range map[string]bool{"0,1": false, "GPU-a,GPU-b": true} {
		share := machine(t, nil, table{nvidiaVariable: named}).Share(resource.Grant{}, resource.Amount{})
		if share.CanTellGPUsApart() != want {
			t.Errorf("%s: want %v", named, want)
		}
	}
}
