"""Training runs: phases on accelerate, with a feature cache, checkpoints and tracking."""
