"""``python -m stream`` is the ``oddedge`` command."""

import sys

from stream.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
