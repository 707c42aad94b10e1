package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/base/hostlist"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/ranges"
)

var scancelGrammar = grammar{
	honoured: `account|A= batch|b full|f jobname= me name|n= nodelist|w= partition|p= quiet|Q signal|s= state|t=
		user|u=`,
	passedOver: "clusters|M= ctld hurry|H verbose|v",
}

func (c *Call) scancel(ctx context.Context, o *arguments) (int, error) {
	var ids []string
	for _, word := range o.words {
		ids = append(ids, splitList(word)...)
	}
	signal, err := signalToSend(o, ids)
	if err != nil {
		return 1, err
	}
	f, err := cancelFilter(o, len(ids) > 0)
	if err != nil {
		return 1, err
	}
	query, err := f.query(ids)
	if err != nil {
		return 1, err
	}
	query.EndedFrom = onlyUnfinished
	rows, err := c.rows(ctx, query, false)
	if err != nil {
		return 1, err
	}
	var errs []error
	for _, target := range query.Targets {
		isListed := slices.ContainsFunc(rows, func(r row) bool { return r.Script.Id == target.Alias || r.has(target.Alias) })
		if !isListed && !o.has("quiet") {
			errs = append(errs, c.checkKnown(ctx, target))
		}
	}
	return 0, errors.Join(append(errs, c.stopOrSignal(ctx, f.apply(rows), signal))...)
}

func cancelFilter(o *arguments, hasIDs bool) (f filter, err error) {
	f = filter{
		names: append(o.list("name"), o.list("jobname")...), users: o.list("user"), partitions: o.list("partition"),
		accounts: o.list("account"), nodes: hostlist.Expand(o.last("nodelist")),
	}
	if o.has("me") {
		f.users = []string{batch.UserName()}
	}
	if f.states, err = parseStates(o.list("state")); err != nil {
		return f, err
	}
	// An option with an empty value must not stand for all jobs.
	if !hasIDs && len(slices.Concat(f.names, f.users, f.partitions, f.accounts, f.nodes))+len(f.states) == 0 {
		return f, errors.New("name a job, or choose some with an option such as --name or --me")
	}
	return f, nil
}

// signalToSend is nil for a cancel.
func signalToSend(o *arguments, ids []string) (_ *pb.ScriptSignal, err error) {
	signal := &pb.ScriptSignal{}
	for _, id := range ids {
		switch _, step, _ := parseID(id); step {
		case "":
		case "batch":
			signal.Receivers = pb.Receivers_RECEIVERS_SCRIPT
		default:
			return nil, refused("the id of a step, such as " + id)
		}
	}
	if o.has("batch") {
		signal.Receivers = pb.Receivers_RECEIVERS_SCRIPT
	}
	if o.has("full") {
		signal.Receivers = pb.Receivers_RECEIVERS_ALL
	}
	if name := strings.TrimPrefix(strings.ToUpper(o.last("signal")), "SIG"); name == "" || name == "KILL" || name == "9" {
		return nil, nil
	}
	signal.Number, err = parseSignal(o.last("signal"))
	return signal, err
}

// stopOrSignal takes the newest job first, so that none starts because the one before it has been cancelled.
func (c *Call) stopOrSignal(ctx context.Context, rows []row, signal *pb.ScriptSignal) (err error) {
	tasks := ranges.Tasks{}
	for _, r := range rows {
		isWanted := r.state == running || r.state == pending && signal == nil
		for i := 0; i < len(r.slots) && isWanted; i++ {
			tasks.Add(r.Job.Id, r.slots[i])
		}
	}
	for _, slots := range slices.Backward(tasks.List()) {
		if signal == nil {
			err = errors.Join(err, c.Client.CancelSlots(ctx, slots))
			continue
		}
		told, errOrder := c.Client.OrderScripts(ctx, &pb.OrderScriptsRequest{Tasks: slots, Signal: signal})
		if errOrder == nil && told == 0 {
			errOrder = fmt.Errorf("muster's job %d did not get the signal: it has ended, or its node is silent", slots.Job)
		}
		err = errors.Join(err, errOrder)
	}
	return err
}
