# RuATD's binary task: Id, Text and Class, which is H or M.
path: null
labels:
  H: human
  M: ai
