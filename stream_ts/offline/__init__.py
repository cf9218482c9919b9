"""Export, replay, evaluation and simulation."""
