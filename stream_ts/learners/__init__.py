"""From trials to posteriors. Knows nothing of ids, windows closing or Kafka."""
