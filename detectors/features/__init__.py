"""What a model is told about nodes and edges."""
