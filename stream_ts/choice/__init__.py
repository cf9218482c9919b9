"""From posteriors to a decision: eligibility, floor, holdout and the draw by hash."""
