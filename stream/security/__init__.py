"""TLS and credentials, as Kafka and the schema registry both use them."""
