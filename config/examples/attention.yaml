# Does attention learn to regress in context at once, or in steps? (Zhang et al. 2025)
data:
  model: in_context
  n_examples: 1000
  n_test_examples: 0
  n_pairs: 8
  variance: {1: 1, 2: 0.65, 3: [0.35, 0.4, 0.5, 0.65]}
network: {module: attention, heads: 6, merged: [true, false], init_std: [0.02, 0.05, 0.12]}
train: {t_max: 0.6, rtol: 1e-6} # the loss is a sum, so this is 600 for one sequence
record: {extra: [population], snapshots: 120, spacing: log, t_first: 0.0005}
seeds: 3
figures:
  - name: lag
    title: Separate keys and queries leave the weakest dimension far behind
    show: network_views.py:lag
    x: variance_3
    y: init_std
    panels: merged
    barlabel: last half-time over first
