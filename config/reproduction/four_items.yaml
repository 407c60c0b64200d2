# C1, C4 and C9 on the paper's small example: online descent, the illusion and induction.
data: {model: four_items}
network:
  depth: [1, 2] # the control of C1 and C4
  hidden: 16
  init: [decoupled, gaussian]
  eps0: [1e-6, 10] # the large start is the control of C9
train:
  algorithm: [flow, sgd]
  t_max: 20
record:
  snapshots: 401
  extra:
    - coupling
    - illusions
    - predictions: {items: [canary, salmon, oak], features: fly}
    - induction: {item: canary, feature: fly}
exclude:
  - {algorithm: sgd, init: decoupled}
  - {eps0: 10, init: decoupled}
  - {eps0: 10, algorithm: sgd}
  - {eps0: 10, depth: 1}
seeds: 8
