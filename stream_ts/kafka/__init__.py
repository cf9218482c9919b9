"""Topics, connections, and the readers and writers that every Kafka-facing part shares."""
