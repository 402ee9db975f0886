"""Measurements of quality and speed. They run from a checkout and are not installed."""
