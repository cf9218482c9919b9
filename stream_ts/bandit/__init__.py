"""Evidence, posteriors and choice. Knows nothing of ids, windows closing or Kafka."""
