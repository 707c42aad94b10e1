package option

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// sample returns a value that is not the option's default.
func sample(option Option) string {
	byKind := map[string]string{
		"": "true", "N": "3", "TIME": "90.5s", "SIZE": "1537M", "RANGES": "1-9:2,20", "NAME=N": "a=2", "NAME=VALUE": "A=b",
		"NAME@TIME": "USR1@5m", "HOST:INSIDE": "a:/b:ro", "SRC[:DST]": "a:b", "EXPR": "rack == 7", "FORMAT": "csv",
		"NAME=VALUE,...": "cpus=16,a=0",
	}
	if value, known := byKind[option.Value]; known {
		return value
	}
	return "a"
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withAll sets every option for the job and for its entry, but those that exclude another.
func withAll(t *testing.T, changed string) *pb.JobSpec {
	top := NewDraft()
	entry := top.ForEntry()
	for _, option := range Table {
		value := sample(option)
		if option.Name == "min-time" {
			value = "1m"
		}
		if option.Name == "mem" {
			value += ",4G"
		}
		if !slices.Contains([]string{"each", Grid, Commands, "ranks", changed}, option.Name) {
			check(t, option.Set(top, value))
			check(t, option.Set(entry, value))
		}
	}
	job, err := entry.FinishJob()
	check(t, err)
	return job
}

func TestEveryFieldOfAJobHasAnOption(t *testing.T) {
	// Something other than an option sets these.
	notOptions := []string{
		"JobSpec.environment_hash",
		"JobSpec.directory", "JobSpec.cluster", "JobSpec.origin", "JobSpec.umask", "JobSpec.replay_of", "Group.items",
		"Template.command", "Template.soft_memory", "Template.channel", "Gang.visited", "JobSpec.alias",
	}
	job := withAll(t, "")
	task := job.Groups[0].Template
	for _, message := range []proto.Message{job, job.Groups[0], task, task.Needs, task.Gang, task.Container} {
		descriptor := message.ProtoReflect().Descriptor()
		for i := range descriptor.Fields().Len() {
			field := descriptor.Fields().Get(i)
			name := fmt.Sprint(descriptor.Name(), ".", field.Name())
			if !message.ProtoReflect().Has(field) && !slices.Contains(notOptions, name) {
				t.Errorf("no row of the table sets %s", name)
			}
		}
	}
}

func TestWhatIsGotCanBeSetAgain(t *testing.T) {
	want := withAll(t, "").Groups[0]
	again := NewDraft().ForEntry()
	again.Roles = []Role{{Name: "a", Size: 2, Service: true}}
	for _, option := range Table {
		for _, value := range option.Get(OfEntry(want, want.Template)) {
			check(t, option.Set(again, fmt.Sprint(value)))
		}
	}
	got, err := again.Finish()
	check(t, err)
	if difference := cmp.Diff(want, got, protocmp.Transform()); difference != "" {
		t.Error(difference)
	}
}

func TestOnlyChangedWorkMakesAResumeAnEdit(t *testing.T) {
	for changed, want := range map[string]bool{
		"mem": true, "or": true, "retries": true, "time": true, "pull": true, "clean-env": true, "on-finish": true,
		"env": false, "array": false, "stage-out": false, "volume": false, "service": false, "after": false,
		"creates": false,
	} {
		if got := SameWork(withAll(t, ""), withAll(t, changed)); got != want {
			t.Errorf("without --%s: got %v, want %v", changed, got, want)
		}
	}
}

func TestARoleStartsFromItsTask(t *testing.T) {
	d := NewDraft()
	check(t, d.Set("time", "1h"))
	check(t, d.Set("volume", "/data"))
	d.Roles = []Role{
		{Name: "plain", Size: 1},
		{Name: "boxed", Size: 1, Edit: func(member *Draft) error { return member.Set("image", "i") }},
	}
	entry, err := d.Finish()
	check(t, err)
	plain, boxed := entry.Template.Gang.Roles[0].Template, entry.Template.Gang.Roles[1].Template
	onlyOneIsBoxed := plain.Container == nil && len(boxed.Container.Volumes) == 1
	minTimeIsLimit := plain.MinTime == plain.TimeLimit && plain.MinTime != 0
	if !onlyOneIsBoxed || !minTimeIsLimit {
		t.Errorf("got %v and %v", plain, boxed)
	}
}
