"""Network layers. They hold weights, and no state of the stream."""
