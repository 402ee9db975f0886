"""The same as `detectors evaluate`."""

import sys

from detectors.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
