from detectors.inference.export import *  # noqa: F403
