package proxy

import (
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"pglanes/proxy/settings"
	"pglanes/proxy/socket"
	"pglanes/proxy/wire"
)

// relayReplies is the reply loop. It reads until the backend has gone, even when
// the client went first: only then are the session's slots really free.
func (s *session) relayReplies() {
	defer close(s.replied)
	atBoundary := false
	if !s.survive(func() { atBoundary = s.relayUntilClosed() }) {
		// What has been gathered may stop in the middle of a message, so the client is told nothing.
		s.end(internalFault)
		_, _ = io.Copy(io.Discard, s.backend.Conn) // any end of it will do
		return
	}
	s.end(nil)
	if farewell := s.lookFarewell(); farewell != nil && atBoundary {
		s.toClient.Put(errorFrame("FATAL", farewell))
	}
	_ = s.toClient.Flush() // the client may well have gone
}

// relayUntilClosed reports whether the client was left between messages.
func (s *session) relayUntilClosed() (atBoundary bool) {
	for {
		kind, size, err := s.fromServer.Peek()
		if err != nil {
			return true
		}
		if err := s.relayReply(kind, size); err != nil {
			return wire.Fits(size)
		}
	}
}

func (s *session) relayReply(kind byte, size int) error {
	s.heard = true
	if kind == wire.DataRow || kind == wire.CopyData {
		return s.relayRows(kind, size)
	}
	n := size
	if !wire.Fits(size) {
		n = headSize
	}
	frame, err := s.fromServer.Take(n)
	if err != nil {
		return err
	}
	var shown []byte
	s.locked(func() {
		if shown = s.receive(frame, n == size); s.farewell != nil {
			shown = nil
		}
	})
	s.toClient.Put(shown)
	err = s.streamReply(size-n, len(shown) > 0 && &shown[0] == &frame[0])
	if s.fromServer.Rest() {
		s.serverBuffer.Trim(s.backend.Conn)
	}
	return err
}

// relayRows passes on all the rows that have arrived, in one piece.
func (s *session) relayRows(kind byte, size int) error {
	frames, count := s.fromServer.TakeRun(kind)
	rest := 0
	if count == 0 {
		n := size
		if !wire.Fits(size) {
			n = headSize
		}
		if _, err := s.fromServer.Head(n); err != nil || n == size {
			return err // it is whole now
		}
		frames, _ = s.fromServer.Take(n)
		count, rest = 1, size-n
	}
	shown := s.receiveRows(frames, count, rest)
	if shown {
		s.toClient.Put(frames)
	}
	return s.streamReply(rest, shown)
}

// receiveRows follows count rows, of which rest bytes are still to come, and reports whether the client gets them.
func (s *session) receiveRows(frames []byte, count, rest int) (shown bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.tracker.Oldest()
	shown = n.owner == client && !s.hiding && s.farewell == nil
	switch {
	case shown:
		s.countOutput(count, len(frames)+rest)
	case n.owner != client && s.own.row != nil:
		for row := range wire.Frames(frames) {
			s.own.row(wire.FirstColumn(row))
		}
	}
	return shown
}

// streamReply passes on, or drops, the remainder of a large message.
func (s *session) streamReply(rest int, shown bool) error {
	if rest == 0 {
		return nil
	}
	if shown {
		return s.fromServer.Stream(s.toClient, rest)
	}
	return s.fromServer.Stream(io.Discard, rest)
}

// receive follows one reply, and returns what the client gets for it. It needs s.mu.
func (s *session) receive(frame []byte, whole bool) []byte {
	kind := frame[0]
	switch kind {
	case wire.Notification:
		return frame
	case wire.ParameterStatus:
		return s.receiveParameter(frame)
	case wire.ReadyForQuery:
		if s.hiding = false; s.tracker.Ready(wire.Status(frame[len(frame)-1])).owner != client {
			return nil
		}
		return s.reports.before(frame)
	case wire.Error:
		return s.receiveError(frame, whole)
	}

	n := s.tracker.Received(kind)
	if n.owner != client {
		return n.instead
	}
	if n.run == nil || n.run.splices == nil {
		return frame
	}
	switch kind {
	case wire.RowDescription:
		s.hiding = string(wire.FirstColumnName(frame)) == settings.RecapColumn
	case wire.Notice:
		if whole {
			return unsplice(frame, n.run.splices)
		}
	case wire.CommandComplete:
		defer func() { s.hiding = false }()
	}
	if s.hiding {
		return nil
	}
	return frame
}

func (s *session) receiveError(frame []byte, whole bool) []byte {
	var e pgproto3.ErrorResponse
	if !whole || e.Decode(frame[wire.HeaderSize:]) != nil {
		e = pgproto3.ErrorResponse{Code: codeInternal, Message: "an error too large to read"}
	}
	if e.SeverityUnlocalized == "FATAL" || e.SeverityUnlocalized == "PANIC" {
		return frame // the backend is leaving, whoever's request it was on
	}
	n := s.tracker.Received(wire.Error)
	switch n.owner {
	case unheeded:
		s.lostCaps = true
		return nil
	case ours, exposed:
		if s.own.err == nil {
			s.own.err = &e
		}
		if n.owner == ours {
			return nil
		}
	case client:
	}
	switch verdict := s.verdict; {
	case n.instead != nil:
		return n.instead
	case verdict != nil && e.Code == codeCancelled:
		s.verdict = nil
		return errorFrame("ERROR", verdict)
	case s.fenceFor != 0 && e.Code == codeProtocolViolation && whole:
		return unfence(frame, s.fenceFor)
	case n.run != nil && n.run.splices != nil && whole:
		return unsplice(frame, n.run.splices)
	}
	return frame
}

// flushReplies is called before the reply loop waits for the server.
func (s *session) flushReplies() error {
	_ = s.toClient.Flush() // clientSink deals with a client that has gone
	s.afterReplies()
	return nil
}

// afterReplies frees slots and wakes the request loop, before anything can block on the client.
func (s *session) afterReplies() {
	if !s.heard {
		return
	}
	s.heard = false
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settleRuns()
	if s.awaiting {
		s.nudge()
	}
}

// clientSink is the client's socket as the reply loop writes it. Once the client has gone, it drops everything.
type clientSink struct{ s *session }

func (c clientSink) Write(p []byte) (int, error) {
	s := c.s
	// Where the write cannot block, the client need not wait for our books.
	if socket.TryWrite(s.client, p) {
		return len(p), nil
	}
	s.afterReplies()
	if !s.clientGone {
		s.writing.toggle()
		_, err := s.client.Write(p)
		s.writing.toggle()
		if s.clientGone = err != nil; s.clientGone {
			s.end(nil)
		}
	}
	return len(p), nil
}
