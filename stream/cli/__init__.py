"""The command line. A command imports only what it needs, so that all of them start quickly."""
