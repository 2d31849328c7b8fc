package proxy

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"pglanes/rm"
)

// lockPatience is far longer than any lock is held by code that is still running.
const lockPatience = 10 * time.Second

var internalFault = &rm.Refusal{
	Code: codeInternal, Message: "pglanes: terminating connection because of an internal error",
	Hint: "The proxy's log has the details.",
}

// survive runs one client's work, so that a bug which its input brings out ends no other session.
// If the panic has left one of the locks held, what that guards is in doubt, and the process does end.
func (p *Proxy) survive(work func(), locks ...*sync.Mutex) (finished bool) {
	defer func() {
		fault := recover()
		if fault == nil {
			return
		}
		p.log.Error("internal error; please report it", "panic", fmt.Sprint(fault), "stack", string(debug.Stack()))
		defer time.AfterFunc(lockPatience, func() { panic(fault) }).Stop()
		for _, mu := range locks {
			mu.Lock()
			mu.Unlock() //nolint:staticcheck // it only has to be free
		}
	}()
	work()
	return true
}

// survive runs one of the session's two loops.
func (s *session) survive(loop func()) (finished bool) {
	return s.proxy.survive(loop, &s.mu, &s.server.governor.mu)
}
