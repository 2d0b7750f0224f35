"""The jobs that commands run: the service, scoring a file, publishing and following."""
