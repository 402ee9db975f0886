"""`detectors predict`: from files of texts to a file of verdicts, in flat memory."""
