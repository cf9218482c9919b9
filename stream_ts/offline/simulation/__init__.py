"""Closed-loop runs of the engine and of simpler policies on simulated visitors."""
