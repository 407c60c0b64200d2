# Where does learning in stages give way to smooth learning, over the start's size and imbalance?
data: {model: four_items}
network:
  hidden: 4 # a balanced start with imbalance has at most a unit for each item
  init: [decoupled, balanced] # both have an exact solution; the second has random directions
  # The boundary turns its corner between 1e-7 and 3e-6.
  eps0: [1e-12, 1e-10, 1e-8, 1e-7, 5e-7, 1e-6, 1.5e-6, 2e-6, 2.5e-6, 3e-6, 1e-5, 1e-4, 1e-3, 1e-2]
  imbalance: {geomspace: [1e-12, 100, 15]}
train: {t_max: 12, rtol: 1e-11}
record: {modes: 1, snapshots: 2}
seeds: 32
refine:
  measure: transition_ratio
  axis: imbalance
  level: 0.5 # the plateau lasts as long as the rise
  precision: 0.001
  halvings: 6
  max_runs: 20000
