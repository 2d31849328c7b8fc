package proxy

import (
	"context"
	"hash/maphash"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pglanes/proxy/auth"
	"pglanes/proxy/settings"
	"pglanes/proxy/socket"
	"pglanes/proxy/sqltext"
	"pglanes/proxy/wire"
	"pglanes/rm"
)

// session is one client and its server connection.
type session struct {
	proxy       *Proxy
	server      *server
	client      net.Conn
	backend     *auth.Backend
	key         auth.Key // the server's own, so that a cancel works through any proxy
	replication bool
	ticket      ticket
	wake        chan struct{} // tells an awaiting request loop to look again
	replied     chan struct{} // closed when the reply loop has ended

	// These show the monitor a loop that is stuck on the client.
	reading, writing activityCounter

	// sending is held by the request loop, except while it is between messages and waiting for the client.
	sending sync.Mutex
	requestLoop
	replyLoop

	mu sync.Mutex
	shared
}

// requestLoop is the state that only the request loop touches.
type requestLoop struct {
	fromClient   *wire.Reader
	clientBuffer socket.Trimmer
	toServer     *wire.Writer
	alarm        *time.Timer   // nudges
	alarmAt      time.Duration // when it rings

	held       held
	simple     statement // the Query at the gate
	statements statements
	portals    map[string]*portal
	txn        transaction
	scope      scope
	caps       settings.Caps
	defaults   settings.Defaults

	askedForWorkers settings.Asked

	betweenMessages bool
	unflushed       bool // the last message sent was an Execute, whose reply the server will hold back
	copied          bool // a COPY FROM may be under way, or may have failed
	discarding      bool // we drop the client's messages, up to its next Sync
}

// replyLoop is the state that only the reply loop touches.
type replyLoop struct {
	fromServer   *wire.Reader
	serverBuffer socket.Trimmer
	toClient     *wire.Writer
	heard        bool // replies have come since the runs were last settled
	hiding       bool // inside the result of a statement that we spliced in
	clientGone   bool
}

// shared is the state that session.mu guards.
type shared struct {
	tracker *wire.Tracker[note]
	own     ownResult
	reports reports

	who            rm.Identity
	policy         *rm.Policy
	group          *rm.Group   // by the rules, before a statement's tags
	pinned         string      // the group that an admin has moved it to
	regroups       int         // counts the changes by a DBA
	counted        string      // the group whose max_sessions it counts towards
	unwelcome      *rm.Refusal // the rules or max_sessions no longer allow this session
	dialect        sqltext.Dialect
	serverEncoding string

	gating    *run          // at the gate, not yet sent
	runs      []*run        // sent, oldest first; the first `finished` of them await settling
	finished  int           //
	spare     []*run        // for reuse
	holding   bool          // the runs have the ticket
	heldSince time.Duration // when they got it
	idleSince time.Duration
	idleNoted time.Duration // the idleSince that observe mode has logged
	watch     watch
	cpu       cpuUse

	awaiting  bool        // the request loop wants to be woken
	streaming bool        // the request loop is in the middle of a large message
	fenceFor  byte        // the type of the client's message that waits to learn how a COPY ended
	lostCaps  bool        // a SET of ours failed while nobody waited for it
	cancels   int         // cancel requests on their way to the server
	interrupt *rm.Refusal // the statement at the gate has been cancelled
	verdict   *rm.Refusal // told to the client in place of the server's "canceling statement"
	ended     bool
	farewell  *rm.Refusal // why we ended the session; nil if the client or the server did
}

func newSession(p *Proxy, sv *server, hello *auth.Hello, backend *auth.Backend, who rm.Identity) *session {
	s := &session{
		proxy: p, server: sv, client: hello.Conn, backend: backend, replication: hello.Replication,
		key:  backend.Key,
		wake: make(chan struct{}, 1), replied: make(chan struct{}),
	}
	s.alarm = time.AfterFunc(never, s.nudge)
	s.alarm.Stop()
	s.ticket.init(sv.governor, p.history, s.nudge)
	s.fromClient, s.toServer = wire.NewReader(clientSource{s}, s.flushRequests), wire.NewWriter(backend.Conn)
	s.fromServer, s.toClient = wire.NewReader(backend.Conn, s.flushReplies), wire.NewWriter(clientSink{s})
	s.tracker = wire.NewTracker(s.requestDone)
	s.who, s.idleSince = who, clock()
	s.scope = newScope(who)
	for _, name := range [...]string{"role", "search_path"} {
		value, _ := hello.Setting(name)
		s.scope.login = mix(s.scope.login, maphash.String(seed, value))
	}
	s.serverEncoding = backend.Params["server_encoding"]
	for name, value := range backend.Params {
		s.setParameter(name, value)
	}
	s.reports.told, backend.Params = backend.Params, nil
	return s
}

// serve relays the session until the client, the server, a limit or ctx ends it.
func (s *session) serve(ctx context.Context) {
	defer s.unregister()
	defer s.alarm.Stop()
	defer s.backend.Conn.Close()
	defer context.AfterFunc(ctx, func() { s.end(shuttingDown) })()

	s.toClient.Put(s.backend.Greeting)
	s.backend.Greeting = nil
	s.toClient.Encode(&pgproto3.BackendKeyData{ProcessID: s.key.PID, SecretKey: []byte(s.key.Secret)})
	if s.replication {
		s.relayReplication()
		return
	}
	go s.relayReplies()

	s.sending.Lock()
	farewell := internalFault
	s.survive(func() {
		err := s.greet()
		if err == nil {
			err = s.relayRequests()
		}
		farewell = asRefusal(err)
	})
	s.sending.Unlock()
	s.end(farewell)
	s.server.cpu.leaving(s)
	s.stopBackend()
}

// greet puts the group's settings in force, and then has the server tell the client that it is ready.
func (s *session) greet() error {
	v := s.look()
	if err := s.reconcile(v.group, standingWant(v, v.group, settings.Serial), nil); err != nil {
		return err
	}
	s.send(syncFrame, note{})
	return nil
}
