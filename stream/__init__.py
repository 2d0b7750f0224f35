"""Everything that moves: files, Kafka, metrics and the command line."""
