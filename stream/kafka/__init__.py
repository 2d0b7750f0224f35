"""One small interface to Kafka, and an adapter for each client."""
