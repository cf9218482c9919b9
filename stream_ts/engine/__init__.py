"""Experiments, the join, the ledger and checkpoints: a pure function of the log."""
