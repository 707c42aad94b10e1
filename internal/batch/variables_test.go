package batch

import (
	"strings"
	"testing"
)

func TestOnlyTheNamesOfSecretsStayInAList(t *testing.T) {
	for _, c := range []struct{ option, given, want string }{
		{"--export", "sbatch --export=ALL,A=1,TOKEN=a=b -p main", "sbatch --export=ALL,A=1,TOKEN -p main | TOKEN=a=b"},
		{"-v", "qsub -v DB=pg://me:pw@db,B -vSECRET=c", "qsub -v DB,B -vSECRET | DB=pg://me:pw@db SECRET=c"},
		{"-v", "qsub -verbose -l token=1 -v TOKEN='a,b'", "qsub -verbose -l token=1 -v TOKEN='a,b' | "},
	} {
		public, env := secretsByName(strings.Fields(c.given), c.option)
		if got := strings.Join(public, " ") + " | " + strings.Join(env, " "); got != c.want {
			t.Errorf("%s\ngave %s\nwant %s", c.given, got, c.want)
		}
	}
}
