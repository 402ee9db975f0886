"""Speed and memory with a randomly initialised Mistral-7B. It needs no network and no data."""
