package secret

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSecretsInTextAreMasked(t *testing.T) {
	for _, c := range []struct{ given, want string }{
		{"zk://me:pw@a:2181,b:2181/mesos", "zk://me:***@a:2181,b:2181/mesos"},
		{"cannot reach postgres://me:p/w@1@db/x: refused", "cannot reach postgres://me:***@db/x: refused"},
		{"redis://:1234@cache", "redis://:***@cache"},
		{"git clone https://ghp_0123456789abcdefghij@host/x", "git clone https://***@host/x"},
		{"curl 'https://host/x?access_token=pw'", "curl 'https://host/x?access_token=***'"},
		{"export HF_TOKEN=pw; module load x", "export HF_TOKEN=***; module load x"},
		{`PGPASSWORD="p \" w" DB_PASS='it'\''s pw' psql`, "PGPASSWORD=*** DB_PASS=*** psql"},
		{`WANDB_KEY=p\ w MYSQL_PWD=$(echo cHc= | base64 -d) run`, "WANDB_KEY=*** MYSQL_PWD=*** run"},
		{`env "A_TOKEN=p w" 'B_SECRET=p w' run`, `env "A_TOKEN=***" 'B_SECRET=***' run`},
		{"aws_secret_access_key = pw\nregion = x", "aws_secret_access_key = ***\nregion = x"},
		{"login --password pw --api-key=pw --user me", "login --password *** --api-key=*** --user me"},
		{`curl -H "Authorization: Bearer p.w" x`, `curl -H "Authorization: Bearer ***" x`},
		{`{"user": "me", "password": "p\"w"}`, `{"user": "me", "password": "***"}`},
		{
			`[{"name":"A","value":"1"},{"name":"TOKEN","value":"pw"},{"value":"pw","name":"SECRET"}]`,
			`[{"name":"A","value":"1"},{"name":"TOKEN","value":"***"},{"value":"***","name":"SECRET"}]`,
		},
	} {
		if got := Mask(c.given); got != c.want {
			t.Errorf("%s\ngave %s\nwant %s", c.given, got, c.want)
		}
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	for _, given := range []string{
		"ssh://me@host:22", "docker://registry:5000/image@sha256:ab", "http://host:80/ for me@example.org",
		"train --max-tokens 5 --tokenizer=bert --sort-key=name bypass=1 PWD=/a",
		"PASSWORD_FILE=/a login --password-stdin -v",
		"Permission denied (publickey,password).", "invalid token: expired", "if token == 3:", "TOKEN= run",
	} {
		if got := Mask(given); got != given {
			t.Errorf("%s\ngave %s", given, got)
		}
	}
}

func TestAnArgumentIsMaskedToItsEndUnlessItIsAScript(t *testing.T) {
	for given, want := range map[string]string{
		"login|--password|p w|--token|--user|me": "login|--password|***|--token|--user|me",
		"--env=TOKEN=p w|-v|A=1,SECRET=p w;":     "--env=TOKEN=***|-v|A=1,SECRET=***",
		"--master|zk://me:p w@host/mesos":        "--master|zk://me:***@host/mesos",
		"TOKEN=pw ./run":                         "TOKEN=*** ./run",
		"sh|-c|TOKEN=pw ./run":                   "sh|-c|TOKEN=*** ./run",
	} {
		if got := strings.Join(MaskWords(strings.Split(given, "|")), "|"); got != want {
			t.Errorf("%s\ngave %s\nwant %s", given, got, want)
		}
	}
}

func TestMaskingFieldsLeavesTheOriginal(t *testing.T) {
	type item struct {
		Reason     string
		Command    []string
		Attributes map[string]string
		Next       *item
		Earlier    []item
	}
	with := func(secret string) item {
		one := func() item {
			return item{
				Reason:     "TOKEN=" + secret,
				Command:    []string{"--password", secret},
				Attributes: map[string]string{"token": secret, "rack": "7"},
			}
		}
		return item{Next: new(one()), Earlier: []item{one()}, Command: []string{}}
	}
	original := with("pw")
	shown := MaskFields(original)
	if difference := cmp.Diff([]item{with("pw"), with("***")}, []item{original, shown}); difference != "" {
		t.Error(difference)
	}
}
