package conn

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/api/view"
	"github.com/muster-hpc/muster/internal/model/pb"
	"github.com/muster-hpc/muster/internal/model/spec"
)

// A call has at most so many jobs, and ends once it has so many bytes. That bounds how long agents wait for the server.
const (
	jobsPerCall  = 1000
	bytesPerCall = 16 << 20
)

// A JobSource makes the submission at a position, only when that is needed.
type JobSource func(position int) (*pb.SubmitRequest, error)

// SubmitMany submits jobs in their order, on behalf of this process, and stops at the first that is refused. With an
// error, it also returns those before that one.
func (c *Client) SubmitMany(ctx context.Context, count int, source JobSource) ([]Submission, error) {
	responses, err := c.SubmitManyAsIs(ctx, count, func(position int) (*pb.SubmitRequest, error) {
		request, err := source(position)
		if err == nil {
			c.sign(request)
		}
		return request, err
	})
	return view.All(responses, submissionOf), err
}

// SubmitManyAsIs is to SubmitMany what SubmitAsIs is to Submit.
func (c *Client) SubmitManyAsIs(ctx context.Context, count int, source JobSource) (done []*pb.SubmitResponse, _ error) {
	for len(done) < count {
		call, fault := c.nextCall(len(done), count, source)
		if len(call.Jobs) == 0 {
			return done, fault
		}
		response, err := change(ctx, c, c.Server.SubmitMany, call)
		if err != nil {
			return done, err
		}
		done = append(done, response.Jobs...)
		if response.Refusal != "" {
			return done, Invalid(errors.New(response.Refusal))
		}
		if fault != nil {
			return done, fault
		}
	}
	return done, nil
}

// nextCall returns the jobs before the first fault.
func (c *Client) nextCall(first, count int, source JobSource) (*pb.SubmitManyRequest, error) {
	call := &pb.SubmitManyRequest{}
	var environments spec.Environments
	for position, size := first, 0; position < min(count, first+jobsPerCall) && size < bytesPerCall; position++ {
		request, err := source(position)
		if err != nil {
			return call, Invalid(err)
		}
		c.complete(request)
		if request.Spec, err = environments.Add(request.Spec); err != nil {
			return call, Invalid(err)
		}
		// What cannot be encoded must not take the jobs before it along.
		encoded, err := proto.Marshal(request)
		if err != nil {
			return call, Invalid(err)
		}
		size += len(encoded)
		call.Jobs = append(call.Jobs, request)
	}
	return call, nil
}
