"""The entry point of `python -m semdyn`."""

import sys

from semdyn.cli import main

if __name__ == "__main__":
    sys.exit(main())
