# CoAuthor in SeqXGPT's layout. What follows prompt_len is by GPT-3 alone or with the writer; both count as machine.
path: null
columns:
  boundary_char: prompt_len
  label: null  # the boundary decides
