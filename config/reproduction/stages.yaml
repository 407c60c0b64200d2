# C1 and C2: the closed forms of a mode's strength, and stages from ever smaller starts.
data: {model: four_items}
network:
  depth: [1, 2] # the shallow network is the control
  hidden: 16
  init: [decoupled, gaussian]
  eps0: [1e-4, 1e-8, 1e-16, 1e-32, 1e-64]
record: {snapshots: 300}
seeds: 4
