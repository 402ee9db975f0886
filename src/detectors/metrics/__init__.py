"""Metrics in NumPy alone. A metric that the rows cannot define is `None`, never 0."""
