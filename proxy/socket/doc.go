// Package socket makes the reads and writes of a relay cheaper, and its idle TLS connections smaller.
//
// A relay's messages are small, so its time goes on system calls, and on the caches that each
// leaves cold. On Linux, three things cut that. Waiting is still the runtime's.
//
// Go's own calls tell the runtime that they may block, and it answers by waking its monitor
// thread. Sockets never do block, so the calls here go straight to the kernel (syscall_linux.go).
//
// A process with one thread works in rounds (rounds_linux.go). Small writes are held back
// (unsent_linux.go) until every goroutine that is ready has run, and then leave in one call
// (batch_linux.go). That is io_submit, which on a non-blocking socket is done when it returns;
// io_uring is hardly quicker, and containers commonly forbid it. Sparse traffic skips the rounds.
//
// A round also stands in for the reads that would only find a socket empty (read_linux.go).
package socket
