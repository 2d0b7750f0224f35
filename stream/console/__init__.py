"""The console's data: what its page asks of a worker."""
