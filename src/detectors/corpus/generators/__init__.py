"""The language models that write a corpus, and the journal of what they wrote."""
