package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/base/text"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/placeholder"
)

// mostSizes bounds the different requests of one group, as each is a class to the scheduler.
const mostSizes = 10_000

// HasPlaceholder reports whether a request is to be read only once a row has been filled in.
func HasPlaceholder(request string) bool { return strings.Contains(request, "{") }

// SizingTexts lists all that a sizing has, which may be nil, in a fixed order.
func SizingTexts(sizing *pb.Sizing) []string {
	texts := []string{sizing.GetCpus(), sizing.GetGpus(), sizing.GetMemory(), sizing.GetTime()}
	for _, name := range slices.Sorted(maps.Keys(sizing.GetNamed())) {
		texts = append(texts, sizing.Named[name])
	}
	return texts
}

// withTexts is the reverse of SizingTexts.
func withTexts(like *pb.Sizing, texts []string) *pb.Sizing {
	sizing := &pb.Sizing{Cpus: texts[0], Gpus: texts[1], Memory: texts[2], Time: texts[3], Named: map[string]string{}}
	for i, name := range slices.Sorted(maps.Keys(like.Named)) {
		sizing.Named[name] = texts[4+i]
	}
	return sizing
}

// RowSizes returns the different templates of a group's tasks. If its requests come from columns, it also returns which
// of them each row has.
func RowSizes(group *pb.Group) (templates []*pb.Template, ofRow []uint16, _ error) {
	task := group.Template
	if task.Sizing == nil || !slices.ContainsFunc(SizingTexts(task.Sizing), HasPlaceholder) {
		return []*pb.Template{task}, nil, nil
	}
	if group.Items == nil {
		return nil, nil, errors.New("a request with a placeholder needs --each or --grid, whose column fills it")
	}
	patterns, err := parseAll(namesOf(&pb.Template{}, group.Items), text.Bytes(SizingTexts(task.Sizing))...)
	if err != nil {
		return nil, nil, err
	}
	numbers := map[string]uint16{}
	filled := make([]string, len(patterns))
	for row := range int(groupSize(group)) {
		for i, pattern := range patterns {
			filled[i] = strings.TrimSpace(pattern.Fill(placeholder.Values{Index: int64(row), Row: Row(group.Items, row)}))
		}
		key := strings.Join(filled, "\x00")
		if _, isKnown := numbers[key]; !isKnown {
			sized, err := sizedByRow(task, filled)
			if err != nil {
				return nil, nil, &RowError{row, err}
			}
			numbers[key] = uint16(len(templates))
			templates = append(templates, sized)
		}
		if len(templates) > mostSizes {
			return nil, nil, fmt.Errorf("the rows ask for over %s different amounts: round them", text.Number(mostSizes))
		}
		ofRow = append(ofRow, numbers[key])
	}
	return templates, ofRow, nil
}

func sizedByRow(task *pb.Template, filled []string) (*pb.Template, error) {
	for i, written := range SizingTexts(task.Sizing) {
		if written != "" && filled[i] == "" {
			return nil, fmt.Errorf("the request %s is empty: fill the cell, or give a default, as in {threads:-1}", written)
		}
		filled[i] = text.Valid(filled[i])
	}
	return Sized(task, withTexts(task.Sizing, filled))
}

func checkSizing(group *pb.Group) error {
	task := group.Template
	if task.Sizing == nil {
		return nil
	}
	for _, process := range Templates(task) {
		if !proto.Equal(process.Sizing, task.Sizing) || !proto.Equal(process.Needs, task.Needs) {
			return errors.New("tiers and requests from columns are for a whole gang, whose roles then cannot have their own")
		}
	}
	templates, ofRow, err := RowSizes(group)
	switch {
	case err != nil:
		return err
	case ofRow != nil && len(task.Alternatives) > 0:
		return errors.New(`requests from columns cannot be combined with alternatives ("or")`)
	}
	_, err = Sized(templates[0], templates[0].Sizing)
	return err
}
