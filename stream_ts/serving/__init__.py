"""The in-process client, and the HTTP API and status page over it."""
