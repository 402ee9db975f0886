# GigaCheck's decoder, whose sizes and losses are this kind's defaults.
kind: intervals
coordinates: characters
