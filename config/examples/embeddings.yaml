# In what order does word2vec learn? A mode at a time, and each separates two groups of words.
# (Karkada et al. 2025)
data:
  model: corpus
  path: village.txt # made up, about the sea, a wood, a kitchen and a stage
  document_break: $ # each line
  omit_words: [the, and, of, in, at, by, for, under, after]
  window: [2, 4, 8, 16]
network: {module: tied, hidden: 3, eps0: [1e-2, 1e-4, 1e-6, 1e-9, 1e-12]}
train: {t_max: 3} # for another text, leave this out
record: {modes: 3, snapshots: 300}
seeds: 8
