# C6: a category in noise is found only if its coherence exceeds 1.
data:
  model: planted
  n_items: [100, 400] # the largest is judged
  aspect: 0.625
  coherence: [0.25, 0.5, 1, 1.5, 2, 3, 4, 5]
network:
  hidden: 4
  eps0: 1e-6
  init: [gaussian, decoupled] # overlaps are judged on the first, and times on the second
train: {t_max: 100, rtol: 1e-6}
record: {modes: 2, snapshots: 50}
exclude:
  - {init: decoupled, n_items: 100}
  - {init: decoupled, coherence: {above: 0.5, below: 2}}
  - {init: decoupled, coherence: {above: 2, below: 5}}
seeds: 16
