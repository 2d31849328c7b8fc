//go:build !linux || 386

package socket

import "net"

// Quick returns conn.
func Quick(conn net.Conn) net.Conn { return conn }

// TryWrite writes nothing, since here any write may wait.
func TryWrite(net.Conn, []byte) bool { return false }
