# PAN 2025 subtask 1: id, text, label (1 is machine), model, genre. PAN hands out the files on request.
path: null
