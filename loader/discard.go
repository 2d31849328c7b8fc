package loader

import (
	"context"

	"pglanes/loader/plan"
	"pglanes/loader/progress"
)

// Discard drops what the plan's runs have kept for undo or staged for a restart. Their records stay.
func Discard(ctx context.Context, p *plan.Plan) error {
	display := progress.New(nil)
	defer display.Close()
	s, err := openSession(ctx, p, display)
	if err != nil {
		return err
	}
	defer s.close()
	if _, _, err := s.resolveTables(ctx, p, true); err != nil {
		return err
	}
	if err := s.store.Expire(ctx, 0); err != nil {
		return err
	}
	s.tidy(ctx, true)
	return nil
}
