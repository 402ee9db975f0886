"""The features of a frozen encoder: computed once, and kept where they are quickest to read."""
