package batchscript

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/muster-hpc/muster/internal/base/disk"
)

// longestLine is how much of an unfinished line is held back.
const longestLine = 1 << 20

// Streams are srun's options of the same names. Each of the three is "", "all", "none", a rank or a file's pattern.
type Streams struct {
	Input, Output, Error string
	Append               bool
	// Label starts each line with its rank. IsUnbuffered passes on lines that are not finished.
	Label, IsUnbuffered bool
}

// outputFiles opens each name once.
type outputFiles struct {
	isAppending bool
	opened      map[string]*os.File
}

// open makes the file's folder too: tools name folders after a job whose id they do not know yet.
func (f *outputFiles) open(name string) (*os.File, error) {
	name = filepath.Clean(name)
	if file := f.opened[name]; file != nil {
		return file, nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !f.isAppending {
		flags |= os.O_TRUNC
	}
	file, err := disk.Retried(disk.Patiently, func(name string) (*os.File, error) {
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return nil, err
		}
		return os.OpenFile(name, flags, 0o666)
	}, name)
	if err != nil {
		return nil, fmt.Errorf("cannot open a file for output: %w", err)
	}
	if f.opened == nil {
		f.opened = map[string]*os.File{}
	}
	f.opened[name] = file
	return file, nil
}

// openStreams are those of a step that runs.
type openStreams struct {
	*Streams
	files outputFiles
	// outputs has each rank's, by the stream's number.
	outputs [][3]output
	err     error
	// input has what is to be passed on. taken gets a value from each node for each of those.
	input chan order
	taken chan struct{}
}

// An output writes whole lines, so that those of several ranks do not mix.
type output struct {
	file    *os.File
	pending []byte
}

func (r *runningStep) openStreams(launches []*launch) (*openStreams, error) {
	s := &openStreams{
		Streams: &r.Streams, files: outputFiles{isAppending: r.Append}, outputs: make([][3]output, len(r.places)),
		taken: make(chan struct{}, len(launches)),
	}
	for rank, at := range r.places {
		var errs [2]error
		s.outputs[rank][1].file, errs[0] = s.openOutput(r, r.Output, at, os.Stdout)
		s.outputs[rank][2].file, errs[1] = s.openOutput(r, cmp.Or(r.Error, r.Output), at, os.Stderr)
		if err := cmp.Or(errs[0], errs[1]); err != nil {
			return nil, err
		}
	}
	input, err := r.openInput()
	if err != nil {
		return nil, err
	}
	// A lone rank on this node needs nobody in between.
	if l := launches[0]; len(r.places) == 1 && l.Node == r.job.Here && !r.Label {
		l.Ranks[0].files = [3]*os.File{input, s.outputs[0][1].file, s.outputs[0][2].file}
		return s, nil
	}
	for _, l := range launches {
		for i := range l.Ranks {
			l.Ranks[i].GetsInput = input != nil && isFor(r.Input, l.Ranks[i].Number)
		}
	}
	if input != nil {
		s.input = make(chan order)
		go s.readInput(input)
	}
	return s, nil
}

// isFor is false if a stream's option names another rank, or none.
func isFor(option string, rank int) bool {
	only, err := strconv.Atoi(option)
	return option != "none" && (err != nil || only == rank)
}

func isFileName(option string) bool {
	_, err := strconv.Atoi(option)
	return err != nil && option != "" && option != "all" && option != "none"
}

func (r *runningStep) path(pattern string, at Place) string {
	name := r.job.FileName(pattern, at)
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.Dir, name)
}

func (s *openStreams) openOutput(r *runningStep, option string, at Place, own *os.File) (*os.File, error) {
	switch {
	case !isFor(option, at.Rank):
		return s.files.open(os.DevNull)
	case isFileName(option):
		return s.files.open(r.path(option, at))
	}
	return own, nil
}

// openInput returns nil if there is none.
func (r *runningStep) openInput() (*os.File, error) {
	if r.Input == "none" {
		return nil, nil
	}
	if !isFileName(r.Input) {
		return os.Stdin, nil
	}
	path := r.path(r.Input, r.places[0])
	if path != r.path(r.Input, r.places[len(r.places)-1]) {
		return nil, errors.New("--input must name the same file for all tasks: have each open its own, by $SLURM_PROCID")
	}
	return os.Open(path)
}

func (s *openStreams) readInput(from io.Reader) {
	for {
		buffer := make([]byte, chunkBytes)
		n, err := from.Read(buffer)
		s.input <- order{Input: buffer[:n], InputEnds: err != nil}
		if err != nil {
			return
		}
		for range cap(s.taken) {
			<-s.taken
		}
	}
}

// take reports whether all output so far could be written.
func (s *openStreams) take(e event) bool {
	switch {
	case e.HasTaken:
		s.taken <- struct{}{}
	case e.HasEnded:
		s.write(e.Rank, 1, len(s.outputs[e.Rank][1].pending))
		s.write(e.Rank, 2, len(s.outputs[e.Rank][2].pending))
	default:
		o := &s.outputs[e.Rank][e.Stream]
		o.pending = append(o.pending, e.Data...)
		length := bytes.LastIndexByte(o.pending, '\n') + 1
		if s.IsUnbuffered && !s.Label || len(o.pending) > longestLine {
			length = len(o.pending)
		}
		s.write(e.Rank, e.Stream, length)
	}
	return s.err == nil
}

// write passes on so much of what is pending.
func (s *openStreams) write(rank, stream, length int) {
	o := &s.outputs[rank][stream]
	data := o.pending[:length]
	o.pending = o.pending[length:]
	if s.Label {
		width := len(strconv.Itoa(len(s.outputs) - 1))
		var labelled []byte
		for line := range bytes.Lines(data) {
			labelled = fmt.Appendf(labelled, "%*d: %s\n", width, rank, bytes.TrimSuffix(line, []byte("\n")))
		}
		data = labelled
	}
	if len(data) > 0 && s.err == nil {
		_, s.err = o.file.Write(data)
	}
}

func (s *openStreams) close() error {
	for _, file := range s.files.opened {
		s.err = cmp.Or(s.err, file.Close())
	}
	return s.err
}
