package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"pglanes/loadtest"
	"pglanes/loadtest/result"
	"pglanes/loadtest/sandbox"
	"pglanes/loadtest/scenario"
	"pglanes/loadtest/simulate"
)

func newLoadtestCommand() *cobra.Command {
	var (
		opts    scenario.Options
		targets []string
		output  reportFiles
	)
	cmd := &cobra.Command{
		Use:   "loadtest SCENARIO",
		Short: "Run a mixed workload against one or more targets, and compare them",
		Long: `Runs a scenario's workloads against each target in turn, and prints latency,
throughput, errors and share of the server. With no target it starts a throwaway
PostgreSQL with a built-in star schema, and runs directly and through the proxy.
The exit status is 1 if a threshold is missed.`,
		Example: `  pglanes loadtest examples/scenarios/storm.toml --html storm.html
  pglanes loadtest examples/scenarios/storm.toml --simulate
  pglanes loadtest mine.toml --target direct=postgres://db/dw --target pglanes=postgres://db:6543/dw`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Simulate && len(targets) > 0 {
				return usagef("--simulate contacts no server; leave out --target")
			}
			for _, text := range targets {
				t, err := parseTarget(text, opts.Targets)
				if err != nil {
					return err
				}
				opts.Targets = append(opts.Targets, t)
			}
			s, err := scenario.Load(args[0], opts)
			if err != nil {
				return err
			}
			if err := output.check(s.Files...); err != nil {
				return err
			}
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			r, err := runScenario(ctx, s, opts.Simulate, cmd.ErrOrStderr())
			if r != nil {
				err = errors.Join(err, output.write(cmd.OutOrStdout(), r))
			}
			if err != nil {
				return err
			}
			if !r.Passed {
				return errors.New("a threshold was missed")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&opts.Simulate, "simulate", false, "run the stated statement times against the scheduler on a virtual clock")
	cmd.Flags().StringArrayVar(&targets, "target", nil, "a target as `NAME=URL`, in place of the scenario's; repeat for several")
	output.addFlags(cmd)
	cmd.AddCommand(newGenerateCommand())
	return cmd
}

func parseTarget(text string, earlier []scenario.Target) (scenario.Target, error) {
	name, url, ok := strings.Cut(text, "=")
	// A bare URL may hold both an equals sign and a password, so it is not quoted back.
	if !ok || name == "" || strings.Contains(name, "://") {
		return scenario.Target{}, usagef("--target takes NAME=URL, such as direct=postgres://localhost/warehouse")
	}
	t := scenario.Target{Name: name, URL: url}
	if err := t.Check(); err != nil {
		return t, usagef("--target: %v", err)
	}
	for _, e := range earlier {
		if e.Name == name {
			return t, usagef("--target: the name %q is used twice", name)
		}
	}
	return t, nil
}

func runScenario(ctx context.Context, s *scenario.Scenario, simulated bool, progress io.Writer) (*result.Report, error) {
	switch {
	case simulated:
		return simulate.Run(ctx, s)
	case len(s.Targets) == 0:
		return sandbox.Run(ctx, s, progress)
	}
	return loadtest.Run(ctx, s, progress)
}
