// Package sandbox is a small warehouse to test against: a throwaway PostgreSQL that
// holds the built-in star schema, with a proxy in front of it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/jackc/pgx/v5"

	"pglanes/loadtest"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/star"
	"pglanes/loadtest/throwaway"
)

const (
	// Database holds the star schema.
	Database = "warehouse"
	// owner owns its tables. Every workload's user is a member.
	owner = "warehouse"
)

// Sandbox is a running server with the star schema loaded.
type Sandbox struct{ *throwaway.Server }

// Start starts a server with room for a scenario's clients, and loads the star schema at its scale.
func Start(ctx context.Context, s *scenario.Scenario, progress io.Writer) (*Sandbox, error) {
	clients := 0
	for _, w := range s.Workloads {
		clients += w.Clients
	}
	srv, err := throwaway.Start(ctx, throwaway.Options{Settings: map[string]string{
		// A group may have 80% of the connections, and one round's may linger into the next.
		"max_connections": strconv.Itoa(100 + 2*clients),
		"shared_buffers":  "512MB",
	}})
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(progress, "Started a throwaway PostgreSQL %d. Generating and loading %d sales\n", srv.Version(), star.Sales(s.Scale))
	b := &Sandbox{srv}
	if err := b.load(ctx, s.Scale); err != nil {
		return nil, errors.Join(fmt.Errorf("loading the star schema: %w", err), srv.Close())
	}
	return b, nil
}

func (b *Sandbox) load(ctx context.Context, scale float64) error {
	if err := star.Write(ctx, b.Dir(), scale, "postgres://"+owner+"@"+b.Addr()+"/"+Database); err != nil {
		return err
	}
	if err := b.CreateRole(ctx, owner); err != nil {
		return err
	}
	if err := b.Exec(ctx, throwaway.Superuser, "create database "+Database+" owner "+owner); err != nil {
		return err
	}
	if err := b.Exec(ctx, Database, "set role "+owner+";"+star.Schema); err != nil {
		return err
	}
	if err := loadtest.Load(ctx, filepath.Join(b.Dir(), star.LoadPlan), b.FirmURL(b.Addr(), owner, Database)); err != nil {
		return err
	}
	// Otherwise autovacuum would do this in the middle of the first target's turn.
	return b.Exec(ctx, Database, "vacuum analyze")
}

// Prepare creates the users of a scenario's workloads, and points its star loads at this server's files.
func (b *Sandbox) Prepare(ctx context.Context, s *scenario.Scenario) error {
	for _, w := range s.Workloads {
		if w.Load == scenario.StarRefresh {
			w.Load = filepath.Join(b.Dir(), star.RefreshPlan)
		}
		if w.User == "" || w.User == owner {
			continue
		}
		if err := b.CreateRole(ctx, w.User); err != nil {
			return err
		}
		if err := b.Exec(ctx, Database, "grant "+owner+" to "+pgx.Identifier{w.User}.Sanitize()); err != nil {
			return err
		}
	}
	return nil
}

// ControlURL is the login for a proxy's control connection.
func (b *Sandbox) ControlURL() string {
	return b.FirmURL(b.Addr(), throwaway.Superuser, throwaway.Superuser)
}

// Target reaches the star schema at addr: the server's own address, or a proxy's.
func (b *Sandbox) Target(name, addr string) scenario.Target {
	return scenario.Target{Name: name, URL: b.FirmURL(addr, owner, Database), Monitor: b.ControlURL(), OnePassword: true}
}
