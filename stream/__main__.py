"""``python -m stream`` is the ``oddedge`` command."""

from stream.cli.main import command

if __name__ == "__main__":
    command()
