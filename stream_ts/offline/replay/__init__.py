"""Runs a log through the engine, to report on it, verify it, explain it or repair counts."""
