"""The stored form of a detector: safetensors and plain JSON."""
