# The same curve as in coherence.yaml, but the sweep finds for itself where runs are needed.
data:
  model: planted
  n_items: 400
  aspect: 0.625
  coherence: {linspace: [0.25, 4, 6]} # a coarse start; refinement adds values between these
network: {hidden: 4}
train: {t_max: 100, rtol: 1e-6}
record: {modes: 1, snapshots: 20}
seeds: 4 # a start as well
refine: {measure: item_overlap, axis: coherence, precision: 0.02, max_runs: 2000}
