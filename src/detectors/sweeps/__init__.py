"""Many training runs from one command: a grid of settings, or a search with Optuna."""
