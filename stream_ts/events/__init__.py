"""Message types, experiment settings and their codecs."""
