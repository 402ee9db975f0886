"""The look that every HTML page shares. A page is one file, with no script and nothing fetched."""
