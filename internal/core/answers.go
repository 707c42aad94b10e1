package core

import (
	"time"

	"github.com/muster-hpc/muster/internal/model/pb"
)

// answerLife is far longer than any client goes on repeating a request.
const answerLife = 24 * time.Hour

// An answer is what a request led to, kept in case the request is repeated.
type answer struct {
	// subject is the number of a job or a pilot.
	subject   uint32
	tasks     int64
	isResumed bool
}

// answers follow from the facts alone, so a later server gives the same.
type answers struct {
	byRequest map[string]answer
	// expiring is in the order of the facts.
	expiring []expiry
}

type expiry struct {
	request string
	at      int64
}

func (a *answers) find(request string) (_ answer, isRepeated bool) {
	known, isRepeated := a.byRequest[request]
	return known, isRepeated
}

func (a *answers) has(request string) bool {
	_, isRepeated := a.find(request)
	return isRepeated
}

// remember keeps an answer for answerLife.
func (a *answers) remember(fact *pb.Fact, outcome answer) {
	a.keep(fact.Request, outcome)
	a.letExpire(fact.Request, fact.Time)
}

// keep keeps an answer until letExpire. A replay that is taken up again repeats its submissions, however old they are.
func (a *answers) keep(request string, outcome answer) {
	if request != "" {
		a.byRequest[request] = outcome
	}
}

func (a *answers) letExpire(request string, now int64) {
	if request != "" {
		a.expiring = append(a.expiring, expiry{request, now + int64(answerLife)})
	}
}

func (a *answers) expire(now int64) {
	for len(a.expiring) > 0 && a.expiring[0].at < now {
		delete(a.byRequest, a.expiring[0].request)
		a.expiring = a.expiring[1:]
	}
}
