"""Finding out how a detector does, and where it fails, before it is deployed."""
