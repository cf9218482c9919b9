"""Apache Kafka and the other processes of a one-machine install."""
