"""Self-contained HTML reports: no script, no outside file, and all text escaped."""
