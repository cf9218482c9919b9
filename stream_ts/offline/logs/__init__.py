"""Logs of events: their format, and reading one in the order to replay it in."""
