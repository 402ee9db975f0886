# SemEval-2024 task 8C: `label` is the index of the first machine word under text.split(" ").
path: null
columns:
  boundary_word: label
