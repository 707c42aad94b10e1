package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/test/harness"
)

func causesOf(u *harness.User, target string) (causes []string) {
	for _, failure := range harness.List[client.Explanation](u, "why", target)[0].Failures {
		cause := fmt.Sprintf("%d at %s: %s", failure.Count, failure.Indices, failure.Error)
		if failure.Mixed {
			cause += "mixed"
		}
		causes = append(causes, cause)
	}
	return causes
}

func TestFailuresAreGroupedByTheirErrors(t *testing.T) {
	u := harness.New(t)
	u.Write("rows.csv", "sample,reads,fault\n"+
		"a,in/x.fq,file\nliver,in/deep/left.fq,file\nskin,in/y.fq.gz,file\n"+
		"a,in/z.fq,type\nlung,in/w.fq,type\nblood,in/v.fq,key\nbone,in/u.fq,silent\n")
	u.Write("fail", `#!/bin/bash
case $3 in
file) echo "Error in $1: cannot open $(basename "$2"), line $RANDOM at 0x$(printf %x $$), 1.$RANDOM s" ;;
type) echo "Error: not a number" ;;
key) echo "Error: no such key" ;;
silent) exit 1 ;;
esac >&2
echo "Execution halted" >&2; exit 1
`)
	u.Start("muster", "run", "--each", "rows.csv", "./fail", "{sample}", "{reads}", "{fault}").
		Expect(1, "3 tasks failed: 0-2", "2 tasks failed: 3-4", "no such key")
	causes := causesOf(u, "1")
	u.Contains(causes[0], "3 at 0-2: Error in a: cannot open x.fq")
	u.Equal(causes[1:], []string{"2 at 3-4: Error: not a number", "1 at 5: Error: no such key", "1 at 6: "})

	// The list stays short however many errors there are, and its counts still add up.
	const ownWord = `echo "bad $(echo {index} | tr 0-9 g-p)" >&2; false`
	u.Start("muster", "run", "--array", "1-20", "--shell", ownWord).Expect(1, "12 tasks failed: 9-20 (various other")
	u.Equal(causesOf(u, "2")[7:], []string{"1 at 8: bad o", "12 at 9-20: mixed"})
}

func TestOnlySomeErrorsOfALargeJobAreRead(t *testing.T) {
	u := harness.New(t)
	u.Start("muster", "run", "--array", "1-1100", "ls", "absent-{index}").
		Expect(1, "1,100 tasks failed: 1-1100 (alike in the 574 that were compared)")
}

func TestCancelAndRetryCountWhatComesAfter(t *testing.T) {
	u := harness.New(t)
	u.Muster("up")
	u.Muster("submit", "--array", "1-3", "true")
	u.Muster("submit", "--array", "1-3", "--after-each", "1", "true")
	u.Muster("submit", "--array", "1-40", "--after", "2", "true")
	// Job 3 is lost too, although it is cancelled only when the rest of job 2 has run.
	u.Start("muster", "cancel", "1", "-c", "index == 2").Expect(0, "after 1, in jobs 2 and 3: 41 tasks cancelled too")
	u.Start("muster", "cancel", "1").Expect(0, "job 1: 2 tasks cancelled", "in jobs 2 and 3: 42 tasks cancelled too")
	// What has been cancelled by name stays so, with its item in job 2.
	u.Start("muster", "retry", "1").Expect(0, "in jobs 2 and 3: 42 tasks will run again too")
	u.Equal(u.Status().Tasks.Waiting, int64(44))
}

func TestLogsSaysWhereOutputHasGone(t *testing.T) {
	u := harness.New(t)
	u.Muster("run", "--array", "4-5", "--stdout", "out-{index}", "echo", "hello")
	logs := u.Start("muster", "logs", "1.5")
	logs.Expect(0, "the standard output of task 1.5 goes to "+u.Path("out-5"))
	u.Equal(strings.TrimSpace(logs.Stdout()), "")
}
