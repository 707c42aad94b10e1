package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/test/standin/internal/site"
)

const (
	qsubLetters = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:q:r:R:S:u:v:VW:XzP:"
	qsubUsage   = "usage: qsub [-A account_string] [-C directive_prefix] [-e path] [-h ] [-j oe|eo] [-k keep] " +
		"[-l resource_list]\n" +
		"\t[-m mail_options] [-N jobname] [-o path] [-q queue] [-r y|n] [-S path] [-W otherattributes=value...]\n" +
		"\t[-v variable_list] [-V ] [-z] [script | -- command [arg1 ...]]\n       qsub --version"
	jobName = `[\w+.-]+`
)

// optionPatterns has the values that are legal, by the option's letter.
var optionPatterns = map[string]string{
	"N": jobName,
	"j": "oe|eo|n",
	"r": "y|n",
	"m": "n|[abej]+",
	"k": "n|[oed]+",
	"R": "[oe]+",
	"S": "/.*",
	"p": `[+-]?\d+`,
	"o": outputPattern,
	"e": outputPattern,
}

// What comes before a colon is a host, unless a slash comes first.
const outputPattern = `[ -9;-~]+|[A-Za-z0-9.-]*[:/][ -~]*`

func qsub(args []string) int {
	options, operands, ok := getopt("qsub", qsubLetters, args)
	direct := slices.Contains(args, "--")
	severalScripts := len(operands) > 1 && !direct
	if !ok || severalScripts {
		site.Fail(2, qsubUsage)
	}
	j := &job{
		Owner:     site.User(),
		Name:      "STDIN",
		State:     queued,
		Arguments: strings.Join(args, " "),
		Profile:   site.Profile(),
		Cookie:    rand.Text(),
	}
	var script []byte
	if direct {
		j.Command = operands
	} else {
		script = j.readScript(operands)
		prefix := cmp.Or(os.Getenv("PBS_DPREFIX"), "#PBS")
		if given := byLetter(options); has(given, "C") {
			prefix = given["C"]
		}
		options = append(directives(string(script), prefix), options...) // The command line wins.
	}
	j.apply(options)
	site.Check(site.Update(func(jobs *[]*job) {
		j.Number = len(*jobs) + 1
		j.Submitted = time.Now()
		j.Output = j.outputPath("o", ".OU")
		j.Error = j.outputPath("e", ".ER")
		site.Check(os.WriteFile(j.file(".SC"), script, 0o700))
		*jobs = append(*jobs, j)
	}))
	if j.Queue == "main" && j.State == queued {
		site.Supervise(j.Number)
	}
	if !has(j.Options, "z") {
		fmt.Println(j.id())
	}
	if strings.EqualFold(j.Options["block"], "true") {
		return awaitEnd(j)
	}
	if !has(j.Options, "f") && !has(j.Options, "V") && os.Getenv("PBS_JOBID") == "" {
		site.Supervise(backgroundQsub)
	}
	return 0
}

// backgroundQsub is the number of no job.
const backgroundQsub = 0

// linger is the copy that qsub leaves behind for later submissions. The real one goes after an idle minute; this one
// stays as long as the state does, so that no test can wait it out.
func linger() {
	for site.Update(func(*[]*job) {}) == nil {
		time.Sleep(site.Poll)
	}
}

// awaitEnd returns the exit status of a qsub that blocks.
func awaitEnd(j *job) int {
	for j.State != finished && !j.Deleted {
		time.Sleep(site.Poll)
		if !site.UpdateJob(j.Number, func(now *job, _ []*job) { j = now }) {
			return 3
		}
	}
	if j.Deleted {
		site.Fail(3, "qsub: %s Job to be deleted at request of %s@%s", j.id(), j.Owner, server)
	}
	return j.Exit
}

func (j *job) readScript(operands []string) []byte {
	in := os.Stdin
	if operands != nil && operands[0] != "-" {
		info, err := os.Stat(operands[0])
		if err != nil {
			site.Fail(1, "qsub: script file:: No such file or directory")
		}
		if !info.Mode().IsRegular() {
			site.Fail(1, "qsub: script not a file")
		}
		if in, err = os.Open(operands[0]); err != nil {
			site.Fail(8, "qsub: opening script file:: Permission denied")
		}
		j.Name = filepath.Base(operands[0])
	}
	script, err := io.ReadAll(in)
	site.Check(err)
	if strings.Contains(string(script), "\r\n") {
		site.Fail(1, "qsub: script contains cr, lf")
	}
	return script
}

// directives reads options up to the script's first command.
func directives(script, prefix string) (all []option) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		text := strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(text, prefix); ok && prefix != "" {
			words, closed := split(rest, " \t", true)
			options, _, ok := getopt("qsub", qsubLetters, words)
			if !ok || !closed {
				site.Fail(1, "qsub: directive error: %s ", strings.Join(words, " "))
			}
			all = append(all, options...)
		} else if isCommand(line) {
			break
		}
	}
	return all
}

func isCommand(line string) bool {
	text := strings.TrimSpace(line)
	isComment := strings.HasPrefix(text, "#") || strings.HasPrefix(line, ":")
	return text != "" && !isComment
}

// split cuts at separators outside quotes, and drops the quotes. A backslash escapes a separator, or anything if
// escapeAll.
func split(text, separators string, escapeAll bool) (words []string, closed bool) {
	var word []byte
	var quote byte
	started := false
	isSeparator := func(c byte) bool { return strings.IndexByte(separators, c) >= 0 }
	canEscape := func(i int) bool { return i < len(text) && (escapeAll || isSeparator(text[i])) }
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote = c
		case c == '\\' && canEscape(i+1):
			i++
			word = append(word, text[i])
		case isSeparator(c):
			if started {
				words = append(words, string(word))
			}
			word = nil
			started = false
			continue
		default:
			word = append(word, c)
		}
		started = true
	}
	if started {
		words = append(words, string(word))
	}
	return words, quote == 0
}

// addPairs stores each name=value of a -l or a -W.
func addPairs(into map[string]string, o option) {
	pairs, closed := split(o.value, ",", false)
	for _, pair := range pairs {
		name, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok || !closed {
			site.Fail(2, "qsub: illegal -%s value\n%s", o.letter, qsubUsage)
		}
		if o.letter == "W" && !matches(`block=(?i:true|false)|umask=[0-7]+|group_list=.+`, name+"="+value) {
			site.Fail(70, "stand-in: -W %s is illegal or not implemented", pair)
		}
		into[name] = value
	}
}

func (j *job) apply(options []option) {
	j.Options = byLetter(options)
	j.Resources = map[string]string{}
	unsupported(j.Options, "aIJXu")
	for _, o := range options {
		switch o.letter {
		case "l":
			addPairs(j.Resources, o)
		case "W":
			addPairs(j.Options, o)
		}
	}
	if !has(j.Options, "N") {
		j.Options["N"] = j.Name
	}
	j.Name = j.Options["N"]
	if len(j.Name) > 230 {
		site.Fail(2, "qsub: Job name is too long ")
	}
	for letter, value := range j.Options {
		if pattern := optionPatterns[letter]; pattern != "" && !matches(pattern, value) {
			site.Fail(2, "qsub: illegal -%s value\n%s", letter, qsubUsage)
		}
	}
	j.resolveResources()
	queue, _, _ := strings.Cut(j.Options["q"], "@")
	j.Queue = cmp.Or(queue, "main")
	if !site.IsQueue(j.Queue) {
		site.Fail(errUnknownQueue, "qsub: Unknown queue")
	}
	if has(j.Options, "h") {
		j.State = held
	}
	j.collectVariables()
}

func (j *job) collectVariables() {
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ"} {
		if value, ok := os.LookupEnv(name); ok {
			j.Variables = append(j.Variables, "PBS_O_"+name+"="+value)
		}
	}
	cwd, _ := os.Getwd()
	j.Variables = append(j.Variables, "PBS_O_WORKDIR="+cwd, "PBS_O_SYSTEM=Linux")
	pairs, closed := split(j.Options["v"], ",", false) // Only the last -v counts.
	for _, pair := range pairs {
		value, set := os.LookupEnv(pair)
		hasValue := set || strings.Contains(pair, "=")
		if !closed || !hasValue {
			site.Fail(1, "qsub: cannot send environment with the job")
		}
		if set {
			pair += "=" + value
		}
		j.Variables = append(j.Variables, pair)
	}
	if has(j.Options, "V") {
		j.Variables = append(j.Variables, os.Environ()...)
	}
	j.Variables = append(j.Variables, "PBS_O_QUEUE="+j.Queue, "PBS_O_HOST="+server)
}

// outputPath has no patterns to expand. Only a folder gets a file named after the job's id, with the suffix.
func (j *job) outputPath(letter, suffix string) string {
	path := j.Options[letter]
	if host, rest, ok := strings.Cut(path, ":"); ok && !strings.Contains(host, "/") {
		path = rest
		if !filepath.IsAbs(path) {
			path = os.Getenv("HOME") + "/" + path
		}
	}
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir()
	if isFolder || strings.HasSuffix(path, "/") {
		path = filepath.Join(path, j.id()+suffix)
	}
	name := fmt.Sprintf("%s.%s%d", j.Name, letter, j.Number)
	if keep := j.Options["k"]; strings.Contains(keep, letter) && !strings.Contains(keep, "d") {
		path = filepath.Join(os.Getenv("HOME"), name)
	}
	path, _ = filepath.Abs(cmp.Or(path, name))
	return path
}
