package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"pglanes/loadtest/calibrate"
	"pglanes/loadtest/pgurl"
	"pglanes/proxy/cgroup"
)

func newCalibrateCommand() *cobra.Command {
	var (
		server, sql string
		step        time.Duration
		maxClients  int
	)
	cmd := &cobra.Command{
		Use:   "calibrate --server URL",
		Short: "Measure a server, and print a starter config with its slots",
		Long: `Measures scan throughput at rising concurrency, and prints a starter config with
the curve in its comments. It only reads, but it keeps the server busy for a few
seconds at each step: run it at a quiet time, against the server and not the proxy.`,
		Example: "  pglanes calibrate --server postgres://pglanes@db.example.com/warehouse > pglanes.toml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := pgurl.Check(server); err != nil {
				return usagef("--server %v", err)
			}
			if step <= 0 || maxClients < 1 {
				return usagef("--step and --max-clients must be above zero")
			}
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			c, err := calibrate.Open(ctx, server, sql)
			if err != nil {
				return err
			}
			defer c.Close()
			curve, err := c.Measure(ctx, step, maxClients, func(curve calibrate.Curve) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Measured concurrency %d\n", curve[len(curve)-1].Clients)
			})
			if err != nil {
				return err
			}
			starter := calibrate.Starter{Server: server, Subject: c.Subject, Curve: curve, NoCPU: cgroup.Check(ctx, server)}
			_, err = io.WriteString(cmd.OutOrStdout(), starter.String())
			return err
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "the server's `URL`")
	cmd.Flags().StringVar(&sql, "sql", "", "a read-only `query` to measure, in place of a scan of the largest table")
	cmd.Flags().DurationVar(&step, "step", 2*time.Second, "time spent at each concurrency")
	cmd.Flags().IntVar(&maxClients, "max-clients", 256, "highest concurrency to try")
	_ = cmd.MarkFlagRequired("server") // fails only for an unknown flag
	return cmd
}
