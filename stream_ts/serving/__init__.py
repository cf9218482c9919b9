"""The in-process client, and the HTTP API and console over it."""
