"""From texts to predictions. Validation, evaluation and scoring all take this path."""
