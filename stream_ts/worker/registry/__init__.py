"""Avro and Protobuf records, whose schemas are in a Schema Registry.

confluent-kafka's deserializers fetch each schema, with its references, and parse it. They would
look it up again for every record, so records go straight to the libraries that they use.
"""
