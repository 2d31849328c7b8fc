package proxy

import (
	"errors"
	"os"
	"time"

	"pglanes/proxy/sqltext"
	"pglanes/proxy/wire"
	"pglanes/rm"
)

// briefly is how long the request loop waits before it starts to watch the client's socket too.
const briefly = 20 * time.Millisecond

// view is the request loop's snapshot of the shared state.
type view struct {
	policy  *rm.Policy
	group   *rm.Group
	dialect sqltext.Dialect

	busy       bool // replies are owed or a cancel is on its way, so the fields below may yet change
	cancelling bool
	status     wire.Status
	skipping   bool
}

func (s *session) look() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view()
}

// view needs s.mu.
func (s *session) view() view {
	if s.lostCaps {
		s.lostCaps = false
		s.caps.RolledBackTo()
	}
	v := view{
		policy: s.policy, group: s.group, dialect: s.dialect,
		busy: !s.drained(), cancelling: s.cancels > 0, status: s.tracker.Status(),
		skipping: s.tracker.Skipping(),
	}
	if s.txn.status != 0 {
		v.status = s.txn.status
	}
	return v
}

// drained reports that the server has nothing more to say until we send something. It needs s.mu.
func (s *session) drained() bool {
	return s.cancels == 0 && (s.tracker.CopyIn() || !s.tracker.Owes() && len(s.runs) == 0)
}

// drain waits for the replies that are owed, and returns the state that they leave.
// It asks for them with Flush: a Sync would commit the client's implicit transaction.
func (s *session) drain() (view, error) {
	v := s.look()
	if !v.busy {
		return v, nil
	}
	s.send(flushFrame, note{})
	err := s.await(s.drained)
	return s.look(), err
}

// lookPastCancels waits until no cancel is on its way, so that none can hit what is sent next.
func (s *session) lookPastCancels() (view, error) {
	v := s.look()
	if !v.cancelling {
		return v, nil
	}
	err := s.await(func() bool { return s.cancels == 0 })
	return s.look(), err
}

// await blocks the request loop until done, which is called under s.mu, or until the session ends.
func (s *session) await(done func() bool) error {
	if ok, err := s.awaitFor(briefly, done); ok || err != nil {
		return err
	}
	defer s.watchClient()()
	_, err := s.awaitFor(never, done)
	return err
}

func (s *session) awaitEnd() error { return s.await(func() bool { return false }) }

// awaitFor is await with a time limit, and with no eye on the client.
func (s *session) awaitFor(limit time.Duration, done func() bool) (bool, error) {
	if err := s.flushRequests(); err != nil {
		return false, err
	}
	now := clock()
	for until := now + min(limit, never-now); ; now = clock() {
		expired := now >= until
		s.mu.Lock()
		ended, ok := s.ended, done()
		s.awaiting = !ended && !ok && !expired
		s.mu.Unlock()
		if ended {
			return false, errEnded
		} else if ok || expired {
			return ok, nil
		}
		// The alarm of an earlier wait will do if it rings sooner. That costs less than one for each wait.
		if s.alarmAt <= now || s.alarmAt > until {
			s.alarmAt = until
			s.alarm.Reset(until - now)
		}
		<-s.wake
	}
}

// nudge makes an awaiting request loop look again.
func (s *session) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// watchClient ends the session if the client leaves before stop is called.
func (s *session) watchClient() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := s.fromClient.ReadAhead(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			s.end(nil)
		}
	}()
	return func() {
		// A deadline cannot be set on a closed socket, where the read has failed anyway.
		_ = s.client.SetReadDeadline(origin)
		<-stopped
		s.locked(func() {
			if !s.ended {
				_ = s.client.SetReadDeadline(time.Time{})
			}
		})
	}
}
