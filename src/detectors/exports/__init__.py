"""Writing a detector in each of its forms, and converting published ones."""
