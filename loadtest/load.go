package loadtest

import (
	"context"
	"time"

	"pglanes/loader"
	"pglanes/loader/db"
	"pglanes/loader/plan"
)

// Load runs a load plan once, into target and not the plan's own.
func Load(ctx context.Context, path, target string) error {
	c, err := newLoadClient(path, target)
	if err != nil {
		return err
	}
	defer c.close()
	return c.run(ctx)
}

// loadClient runs the real loader, which opens its own connections each time.
type loadClient struct {
	plan *plan.Plan
	ran  bool
}

func newLoadClient(path, target string) (client, error) {
	p, err := plan.Load(path)
	if err != nil {
		return nil, err
	}
	// Under the plan's own name, the next real run would resume one that the test had cut short.
	p.Name, p.Target, p.OnError = p.Name+" (load test)", target, nil
	return &loadClient{plan: p}, nil
}

// connect only finds out whether the loader could.
func (c *loadClient) connect(ctx context.Context) error {
	server, err := loader.Target(c.plan)
	if err != nil {
		return err
	}
	conn, err := server.Connect(ctx)
	if err == nil {
		db.Close(conn)
	}
	return err
}

func (c *loadClient) run(ctx context.Context) error {
	c.ran = true
	// Neither a run that the last turn cut short nor a watermark may spare this one any work.
	_, err := loader.Run(ctx, c.plan, loader.Options{Fresh: true, Full: true})
	return err
}

func (c *loadClient) close() {
	if c.ran {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = loader.Discard(ctx, c.plan) // what is left goes with the next test
	}
}
