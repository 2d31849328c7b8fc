// Package calibrate finds how many statements a server can usefully run at once, by
// measuring a scan's throughput at rising concurrency. It changes nothing on the server.
package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"pglanes/config"
)

// Point is the throughput, in scans a second, of a number of concurrent clients.
type Point struct {
	Clients    int
	Throughput float64
}

// Curve is a series of points at rising concurrency.
type Curve []Point

const (
	// A step that adds less than this to the best throughput so far has gained nothing.
	gain = 1.05
	// Slots must reach this part of the best throughput.
	nearBest = 0.9
)

func (c Curve) best() float64 {
	return slices.MaxFunc(c, func(a, b Point) int { return cmp.Compare(a.Throughput, b.Throughput) }).Throughput
}

// Flat reports whether the last two steps gained nothing. One is not enough, since it may be noise.
func (c Curve) Flat() bool { return len(c) > 2 && c.best() < gain*c[:len(c)-2].best() }

// Slots is the least concurrency that comes close to the best throughput.
func (c Curve) Slots() int {
	enough := nearBest * c.best()
	return c[slices.IndexFunc(c, func(p Point) bool { return p.Throughput >= enough })].Clients
}

// next steps through 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, which are the usual core counts.
func next(clients int) int { return clients + max(1, 1<<bits.Len(uint(clients))/4) }

// Calibration is a connection to the server that is to be measured.
type Calibration struct {
	// Subject says what is scanned.
	Subject string

	config *pgx.ConnConfig
	conns  []*pgx.Conn
	sql    string
	spare  int // connections that may be taken
}

// sessionSQL makes a session serial and read-only, and keeps it out of a lock queue.
const sessionSQL = `set default_transaction_read_only = on; set max_parallel_workers_per_gather = 0;
set jit = off; set lock_timeout = '1s'; set statement_timeout = '60s'`

// Open connects and picks what to scan. If sql is not empty, that query is run instead.
func Open(ctx context.Context, url, sql string) (*Calibration, error) {
	parsed, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	c := &Calibration{config: parsed, sql: sql, Subject: "your query"}
	c.config.ConnectTimeout = cmp.Or(c.config.ConnectTimeout, 30*time.Second)
	config.CancelOnServer(&c.config.Config, 3*time.Second)
	c.config.RuntimeParams["application_name"] = "pglanes calibrate"
	err = c.grow(ctx, 1)
	if err == nil {
		err = c.survey(ctx)
	}
	if err == nil && sql == "" {
		err = c.chooseScan(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Half of the free connections are left for the server's real clients. The proxy gives each session pglanes.group.
const surveySQL = `select (current_setting('max_connections')::int - count(datid)::int) / 2, current_setting('pglanes.group', true) is not null
from pg_stat_activity`

func (c *Calibration) survey(ctx context.Context) error {
	var proxied bool
	err := c.conns[0].QueryRow(ctx, surveySQL).Scan(&c.spare, &proxied)
	if proxied {
		return errors.New("that address is a pglanes proxy, whose own slots would shape the curve; give the server's address")
	}
	return err
}

// Close closes the connections.
func (c *Calibration) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, conn := range c.conns {
		conn.Close(ctx)
	}
}

func (c *Calibration) grow(ctx context.Context, clients int) error {
	for len(c.conns) < clients {
		conn, err := pgx.ConnectConfig(ctx, c.config)
		if err != nil {
			return config.ConnectError(err)
		}
		c.conns = append(c.conns, conn)
		if _, err := conn.Exec(ctx, sessionSQL); err != nil {
			return err
		}
	}
	return nil
}

// The scan covers a table's first pages only: enough to dwarf a round trip, too few to flush the cache.
const (
	leastPages = 500
	mostPages  = 4096
)

const largestTableSQL = `select oid::regclass::text, least(relpages, $2), current_setting('block_size')::int from pg_class
where relkind in ('r', 'm') and relpersistence <> 't' and relispopulated and not relrowsecurity and relpages >= $1
  and has_schema_privilege(relnamespace, 'usage') and has_table_privilege(oid, 'select')
order by relpages desc limit 1`

func (c *Calibration) chooseScan(ctx context.Context) error {
	var table string
	var pages, pageSize int
	err := c.conns[0].QueryRow(ctx, largestTableSQL, leastPages, mostPages).Scan(&table, &pages, &pageSize)
	if errors.Is(err, pgx.ErrNoRows) {
		c.sql = "select count(*) from (select generate_series(1, 500000)) as generated"
		c.Subject = "generated rows, since this login can read no large table here"
		return nil
	}
	c.sql = fmt.Sprintf("select count(*) from only %s where ctid < '(%d,0)'", table, pages)
	c.Subject = fmt.Sprintf("the first %d MB of %q", pages*pageSize>>20, table)
	return err
}

// Measure raises the concurrency until the curve is flat, or up to maxClients. It spends
// about step on each point, and calls measured with the curve so far after each.
func (c *Calibration) Measure(ctx context.Context, step time.Duration, maxClients int, measured func(Curve)) (Curve, error) {
	if _, err := c.throughput(ctx, 1, step/4); err != nil { // warms the cache
		return nil, err
	}
	var curve Curve
	for clients := 1; clients <= max(1, min(maxClients, c.spare)) && !curve.Flat(); clients = next(clients) {
		throughput, err := c.throughput(ctx, clients, step)
		if err != nil {
			return nil, err
		}
		curve = append(curve, Point{clients, throughput})
		measured(curve)
	}
	return curve, nil
}

func (c *Calibration) throughput(ctx context.Context, clients int, step time.Duration) (float64, error) {
	if err := c.grow(ctx, clients); err != nil {
		return 0, err
	}
	group, ctx := errgroup.WithContext(ctx)
	scans := make([]int, clients)
	began := time.Now()
	for i, conn := range c.conns[:clients] {
		group.Go(func() error {
			for ; scans[i] == 0 || time.Since(began) < step; scans[i]++ {
				// The extended protocol takes one statement only, so the query cannot first lift read-only mode.
				if _, err := conn.PgConn().ExecParams(ctx, c.sql, nil, nil, nil, nil).Close(); err != nil {
					return fmt.Errorf("measuring %s: %w", c.Subject, cmp.Or(ctx.Err(), err))
				}
			}
			return nil
		})
	}
	err := group.Wait()
	total := 0
	for _, n := range scans {
		total += n
	}
	return float64(total) / time.Since(began).Seconds(), err
}
