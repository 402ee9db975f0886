"""A two-state CRF over tokens, and the intervals that it proposes. Like `detr`, it knows no text."""
