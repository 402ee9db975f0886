"""Each path of the library, timed beside its baseline. See docs/measurements.md."""
