"""From files and hub datasets to `Record`s."""
