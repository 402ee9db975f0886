"""The `detectors` command: argument parsing and printing, one module a subcommand."""
