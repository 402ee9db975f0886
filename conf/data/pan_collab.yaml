# PAN 2025 subtask 2: six kinds of collaboration, by number or by name.
path: null
labels:
  "0": fully human-written
  "1": human-written, then machine-polished
  "2": machine-written, then machine-humanized
  "3": human-initiated, then machine-continued
  "4": deeply-mixed text
  "5": machine-written, then human-edited
