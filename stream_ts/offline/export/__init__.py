"""An install's events and decisions as one log."""
