# SeqXGPT: text[:prompt_len] is human, and `label` names the generator of the rest. Human files have no prompt_len.
path: null
columns:
  boundary_char: prompt_len?
  label: label
  model: label
labels:
  human: human
  "*": ai?  # the boundary decides, and the document set has none
