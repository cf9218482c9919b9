"""The experiments of one partition, and the dispatch of its events: a pure function of the log."""
