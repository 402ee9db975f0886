# MAGE, which uses 1 for human. `src` names the domain and the author together.
path: null
columns:
  source: src?
labels:
  "1": human
  "0": ai
