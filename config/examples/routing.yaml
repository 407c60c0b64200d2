# Do routes that were never trained work too? (Saxe et al. 2022)
data: {model: routing, n_domains: 4, n_routes: [1, 2, 3], signal: {1: 2, 2: 1}}
network: {module: gated, routed: true, hidden: 16, eps0: [1e-6, 1e-4, 1e-2, 0.1, 1]}
train: {t_max: 100, rtol: 1e-6}
record: {snapshots: 120, spacing: log, t_first: 0.02}
seeds: 8
figures:
  - name: transfer
    title: The untrained routes are learned only from small weights
    show: test_loss
    x: time
    by: seed
    panels: eps0
    where: {n_routes: 2, eps0: [1e-6, 1e-2, 1]}
  - name: routes
    title: The share of the seeds in which the untrained routes work
    show: network_views.py:transfers
    x: eps0
    y: n_routes
