package proxy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"pglanes/config"
	"pglanes/proxy/admin"
	"pglanes/proxy/wire"
	"pglanes/rm"
)

// operator is the proxy as the console and the dashboard see it.
type operator struct{ p *Proxy }

func (o operator) Status() admin.Status {
	now, primary := o.p.inForce.Load(), o.p.primary()
	_, demoted := o.p.machines.set.Primary()
	return admin.Status{
		Policy: now.policy, PlanSource: now.source, Capacity: o.p.totalCapacity(), Groups: o.p.Groups(), Servers: o.p.Servers(),
		Listen: o.p.Addr().String(), Server: primary.address.String(),
		ServerUp: primary.up.Load(), NoPrimary: demoted, Stopping: o.p.closed.Load(),
	}
}

func (o operator) Sessions(onlyBusy bool) (list []admin.Session) {
	for _, s := range o.p.openSessions(nil) {
		s.locked(func() {
			if !onlyBusy || s.shown() != nil {
				list = append(list, s.describe(clock()))
			}
		})
	}
	return list
}

// shown returns the statement that the session runs or waits with, or nil. It needs s.mu.
func (s *session) shown() *run {
	if r := s.current(); r != nil {
		return r
	}
	if s.gating != nil && s.gating.inQueue {
		return s.gating
	}
	return nil
}

// describe needs s.mu.
func (s *session) describe(now time.Duration) admin.Session {
	d := admin.Session{
		PID: s.key.PID, Group: s.group.Name, User: s.who.User, Database: s.who.Database, Application: s.who.Application,
		Address: s.client.RemoteAddr().String(), State: admin.Idle, For: now - s.idleSince,
	}
	r := s.shown()
	if r == nil {
		if s.tracker.Status() != wire.Idle {
			d.State = admin.IdleInTransaction
		}
		return d
	}
	d.Group, d.Statement = r.group.Name, r.redacted()
	if r != s.current() {
		d.State, d.For, d.DOP = admin.Waiting, now-r.queued, min(r.size.DOP, r.group.Widest(s.server.capacity()))
		d.Reason, d.Place = s.ticket.why()
		return d
	}
	d.State, d.For, d.DOP = admin.Running, r.usage.Elapsed+now-r.started, max(r.granted, 1+s.watch.workers)
	if g := s.ticket.grant(); g.state == rm.Lent {
		d.State = admin.Lent
	} else if g.short || r.slotless {
		d.State = admin.RunningShort
	}
	return d
}

func (o operator) Quarantined() (list []admin.Quarantined) {
	now := clock()
	for _, q := range o.p.quarantine.List(now) {
		list = append(list, admin.Quarantined{Quarantined: q, Left: q.Until - now})
	}
	return list
}

func (o operator) Release(id int) error {
	if !o.p.quarantine.Release(id) {
		return fmt.Errorf("no statement in quarantine has the id %d; see SHOW QUARANTINE", id)
	}
	return nil
}

func (o operator) SetPlan(name string) error { return o.p.setPlan(name) }

func (o operator) Reload() ([]string, error) { return o.p.reload() }

func (o operator) Pause(group string, paused bool) error {
	if err := o.knowGroup(group); err != nil {
		return err
	}
	for _, sv := range o.p.servers() {
		sv.governor.do(func(s *rm.Scheduler, now time.Duration) { s.Pause(now, group, paused) })
	}
	return nil
}

func (o operator) Cancel(pid uint32) error {
	return o.withSession(pid, func(s *session) error {
		why := byAdmin(s, codeCancelled, "statement canceled")
		switch r := s.current(); {
		case r != nil:
			s.stop(r, why)
		case s.gating != nil:
			s.interruptGate(why)
		default:
			return fmt.Errorf("session %d has no statement to cancel; KILL ends the session", pid)
		}
		return nil
	})
}

func (o operator) Kill(pid uint32) error {
	return o.withSession(pid, func(s *session) error {
		s.endLocked(byAdmin(s, codeEnded, "session ended"))
		return nil
	})
}

func byAdmin(s *session, code, what string) *rm.Refusal {
	return &rm.Refusal{Code: code, Group: s.group.Name, Message: fmt.Sprintf("pglanes: %s by an admin, in group %q", what, s.group.Name)}
}

func (o operator) Move(pid uint32, group string) error {
	if err := o.knowGroup(group); err != nil {
		return err
	}
	return o.withSession(pid, func(s *session) error {
		s.pinned = group
		s.regroup(s.policy)
		s.regroupRuns()
		return nil
	})
}

// withSession calls f under the lock of the session whose backend has this PID.
func (o operator) withSession(pid uint32, f func(*session) error) error {
	found := slices.DeleteFunc(o.p.openSessions(nil), func(s *session) bool { return s.key.PID != pid })
	if len(found) == 0 {
		return fmt.Errorf("no session has the pid %d; see SHOW SESSIONS", pid)
	} else if len(found) > 1 {
		return fmt.Errorf("sessions on %d servers have the pid %d; use pg_terminate_backend on the right one", len(found), pid)
	}
	found[0].mu.Lock()
	defer found[0].mu.Unlock()
	return f(found[0])
}

func (o operator) knowGroup(name string) error {
	policy := o.p.policy()
	if groups := policy.Plans[policy.Plan].Groups; groups[name] == nil {
		return unknownName("group", name, groups)
	}
	return nil
}

func unknownName[V any](kind, name string, known map[string]V) error {
	return fmt.Errorf("unknown %s %q; %s", kind, name, config.Suggest(name, slices.Collect(maps.Keys(known))))
}
