//go:build lab

package lab

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/base/classad"
	"github.com/muster-hpc/muster/test/harness"
)

var machineAttributes = []string{
	`MyType="Machine"`, `Name="slot1@node017.example.org"`, `Site="Lab_A"`, `Rack=7`, `Load=0.75`, `Fast=true`,
	`Tags="gpu, ssd,ib"`, `Empty=""`, `Ports={22,80}`,
}

// expressionRules is a grammar in which <name> stands for one of that rule's choices. Operators are often left without
// parentheses, so that precedence is compared too. It stays off the known differences: shifts by 0 or out of range,
// indexes past 32 bits, powers that are inexact or of negative integers, stringListMax of no positive number,
// replaceAll of an empty match, and printing a list of expressions.
var expressionRules = map[string]struct{ leaves, branches []string }{
	"any": {
		[]string{"<number>", "<string>", "<bool>", "undefined", "ERROR", "Missing", "TARGET.Rack"},
		[]string{
			"<number>", "<string>", "<bool>", "<bool> ? <any> : <any>", "(<bool> ? <any> : <any>)",
			"ifThenElse(<bool>, <any>, <any>)", "Missing ?: (<any>)", "<any> ?: <word>", "<any> ? : <digit>",
			"(<list>)[<digit>]", "(<list>)[<offset>]", "(<any>)",
		},
	},
	"number": {
		[]string{
			"<digit>", "<digit>", "Rack", "my.RACK", "Load", "-3", "2.5", "-0.5", "0.0", "1e3", ".125", "1E-7", "4096",
			"1e18",
		},
		[]string{
			"<number> <arithmetic> <number>", "(<number> <arithmetic> <number>)", "-(<number>)", "+(<number>)",
			"~(<number>)", "-Rack", "(<digit> <bitwise> <number>)", "<digit> <bitwise> <digit>",
			"((<number>) <shift> <count>)", "(9223372036854775807 <arithmetic> <digit>)", "<conversion>(<number>)",
			"<conversion>(<numeral>)", "<conversion>(<any>)", "pow(<digit>, <digit>)", "pow(0.5, -2)",
			"pow(<blank>, 2)", "quantize(<number>, <number>)", "quantize(<number>, <numbers>)", "size(<string>)",
			"size(<list>)", "<summary>(<numbers>)", "strcmp(<string>, <string>)", "stricmp(<string>, <any>)",
			"versioncmp(<version>, <version>)", "stringListSize(<string><separators>)",
			"stringList<tally>(<numerals><separators>)",
		},
	},
	"bool": {
		[]string{"true", "FALSE", "Fast", "Missing"},
		[]string{
			"<number> <comparison> <number>", "<string> <comparison> <string>", "(<any>) <comparison> (<any>)",
			"<bool> && <bool>", "<bool> || <bool>", "(<bool> && <any>)", "(<any> || <bool>)", "!(<bool>)", "!Fast",
			"is<type>(<any>)", "is<type>(<list>)", "bool(<any>)", `bool("True")`, "member(<any>, <list>)",
			"identicalMember(<any>, <list>)", `anyCompare("<comparison>", <numbers>, <number>)`,
			`allCompare("<comparison>", <list>, <any>)`, "stringList<test>(<string>, <string><separators>)",
			"stringList<test>(<word>, Tags)", "stringListsIntersect(<string>, <string><separators>)",
			"version<order>(<version>, <version>)", "version_in_range(<version>, <version>, <version>)",
			"regexp(<pattern>, <string><options>)", "regexpMember(<pattern>, <list><options>)",
			"stringList_regexpMember(<pattern>, <string><separators>)",
			`stringList_regexpMember(<pattern>, <string>, ","<options>)`,
		},
	},
	"string": {
		[]string{
			"<word>", "<word>", "Site", "Name", "Tags", "Empty", "<numeral>", `"a,,b; c"`, `" ib , GPU "`,
			`"back\slash"`, `"say \"hi\"."`, `"é"`,
		},
		[]string{
			"strcat(<string>, <any>)", "strcat(<any>; <string>; <number>)", "join(<string>, <list>)", "join(<list>)",
			"join(<string>, <any>, <any>)", "substr(<string>, <offset>)", "substr(<string>, <offset>, <offset>)",
			"toUpper(<string>)", "toLower(<any>)", "string(<any>)", `string({1, "a", 2.5, {}})`,
			`<substitute>(<pattern>, <word>, "[\0]"<options>)`, `<substitute>("(\w)(\d+)", Name, "\2\1\x"<options>)`,
			`<substitute>("a", <string>, "\3")`, "split(<string>)[<digit>]", `join("|", split(<string><separators>))`,
		},
	},
	"list": {
		[]string{"Ports", "{}", `{"lab_a", "gpu", 7}`},
		[]string{
			"{<any>, <any>, <any>}", "{<string>, <string>}", "<numbers>", "split(<string><separators>)",
			"splitUserName(<string>)", "splitSlotName(<string>)",
		},
	},
	"numbers": {
		[]string{"Ports", "{}", "{true, 0}"},
		[]string{"{<number>}", "{<number>, <number>, <number>}", "{<number>, Missing}"},
	},

	"digit":    {leaves: strings.Fields("0 1 2 3 7")},
	"count":    {leaves: strings.Fields("1 2 5 63")},
	"offset":   {leaves: strings.Fields(`0 1 3 40 -1 -4 -40 Missing 1.0`)},
	"blank":    {leaves: strings.Fields(`Missing error Empty Fast "3"`)},
	"word":     {leaves: strings.Fields(`"gpu" "SSD" "ib" "lab_a" "Lab_A" "node17" "a" "a@b@c"`)},
	"numeral":  {leaves: []string{`"12"`, `"-3.5"`, `" 7 GB"`, `"1e2"`, `"0x1F"`, `"5."`, `"-INF"`, `"x1"`}},
	"numerals": {leaves: []string{`"1,2,4"`, `"2.5 -1"`, `"3; 4x"`, `"1,a"`, `""`, `Missing`}},
	"version": {leaves: strings.Fields(
		`"1.2" "1.10" "1.02" "1.002" "1.2.3" "1.2a" "1.20" "1.0" "1.00" "9" "10" "v1" "" 9 Missing error`)},
	"separators": {leaves: []string{"", "", `, ","`, `, "; "`, `, ".@"`, `, ""`, ", Missing", ", 1"}},
	"options":    {leaves: []string{"", "", `, "i"`, `, "sx"`, `, "f"`, `, "g"`, ", Missing", ", 1"}},
	"pattern": {leaves: []string{
		`"a"`, `"^lab"`, `"^(?!gpu)\w+$"`, `"\d{2,}"`, `"[[:upper:]]_"`, `"(?<=e)\d"`, `"(s)\1"`, `"g p u|ib$"`,
		`"(?i)SSD"`, `"("`, "Site", "Missing", "Rack",
	}},
	"arithmetic": {leaves: strings.Fields("+ - * / %")},
	"bitwise":    {leaves: strings.Fields("& | ^")},
	"shift":      {leaves: strings.Fields("<< >> >>>")},
	"comparison": {leaves: strings.Fields("== != < <= > >= =?= =!= is isnt")},
	"conversion": {leaves: strings.Fields("int real floor ceiling round")},
	"summary":    {leaves: strings.Fields("sum avg min max")},
	"tally":      {leaves: strings.Fields("Sum Avg Min Max")},
	"type":       {leaves: strings.Fields("Undefined Error Boolean Integer Real String List ClassAd")},
	"test":       {leaves: strings.Fields("Member IMember SubsetMatch ISubsetMatch")},
	"order":      {leaves: strings.Fields("LT LE EQ GE GT")},
	"substitute": {leaves: strings.Fields("regexps replace replaceAll")},
}

var ruleName = regexp.MustCompile(`<[a-z]+>`)

func randomExpression(random *rand.Rand, rule string, depth int) string {
	// Now and then a value has the wrong type.
	isTyped := slices.Contains([]string{"number", "bool", "string", "list", "numbers"}, rule)
	if isTyped && random.IntN(12) == 0 {
		return "(" + randomExpression(random, "any", depth-1) + ")"
	}
	choices := expressionRules[rule].branches
	canBranch := depth > 0 && choices != nil
	if !canBranch || random.IntN(6) == 0 {
		choices = expressionRules[rule].leaves
	}
	return ruleName.ReplaceAllStringFunc(choices[random.IntN(len(choices))], func(name string) string {
		return randomExpression(random, strings.Trim(name, "<>"), depth-1)
	})
}

// withMachineAd returns a user who has HTCondor's commands and the file "ad", which needs no daemon, and that ad as
// muster holds it.
func withMachineAd(t *testing.T) (*harness.User, classad.Ad) {
	u := using("htcondor", onHead(t)).With("CONDOR_CONFIG=ONLY_ENV")
	u.Write("ad", strings.Join(machineAttributes, "\n")+"\n")
	var ad classad.Ad
	for _, attribute := range machineAttributes {
		name, source, _ := strings.Cut(attribute, "=")
		ad.Set(name, parseExpression(u, source).Eval(classad.Ad{}, time.Now()))
	}
	return u, ad
}

func parseExpression(u *harness.User, source string) *classad.Expr {
	u.T.Helper()
	expr, err := classad.Parse(source)
	u.Check(err)
	return expr
}

func TestClassAdValuesAgreeWithHTCondor(t *testing.T) {
	const seeds, perSeed = 20, 500
	u, ad := withMachineAd(t)
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		sources := make([]string, perSeed)
		for i := range sources {
			rule := []string{"any", "number", "bool", "string"}[i%4]
			depth := 1 + random.IntN(4)
			// The parentheses keep a leading minus from reading as a flag.
			sources[i] = "(" + randomExpression(random, rule, depth) + ")"
		}
		output := u.Run(append([]string{"condor_status", "-ads", "ad", "-af:Vn"}, sources...)...)
		values := strings.Split(strings.TrimSpace(output), "\n")
		u.Equal(len(values), len(sources))
		for i, source := range sources {
			got := parseExpression(u, source).Eval(ad, time.Now()).String()
			want := strings.TrimSpace(values[i])
			if got != want {
				t.Errorf("seed %d: %s is %s, but %s in HTCondor", seed, source, got, want)
			}
		}
	}
}

func TestClassAdConstraintsSelectAsInHTCondor(t *testing.T) {
	u, ad := withMachineAd(t)
	for _, source := range []string{
		"Fast", "Rack", "Load", "0", "0.0", "Site", `"true"`, "Ports", "Missing", "error", `regexp("^\w+$", Site)`,
	} {
		selected := u.Run("condor_status", "-ads", "ad", "-constraint", source, "-af", "Name") != ""
		matches := parseExpression(u, source).Matches(ad, time.Now())
		u.Equal([]any{source, matches}, []any{source, selected})
	}
}
