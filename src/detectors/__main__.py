"""`python -m detectors`, which `accelerate launch -m detectors` needs."""

import sys

from detectors.cli.main import main

sys.exit(main())
