# C6: a category in noise is found only if its coherence exceeds 1.
data:
  model: planted
  n_items: [100, 200, 400] # all place the threshold; the rest is judged on the largest
  aspect: 0.625
  coherence: [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5]
network:
  hidden: 4
  eps0: 1e-6
  init: [gaussian, decoupled] # overlaps are judged on the first, and times on both
train: {t_max: 100, rtol: 1e-6}
record: {modes: 2, snapshots: 20}
exclude:
  - {init: decoupled, n_items: {below: 400}}
  - {init: decoupled, coherence: {above: 0.5, below: 2}}
  - {init: decoupled, coherence: {above: 2, below: 5}}
seeds: 48
