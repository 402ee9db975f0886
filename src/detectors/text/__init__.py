"""From a text to the token windows that an encoder reads, and back to the text's own offsets."""
