"""The same as `detectors train`."""

import sys

from detectors.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
