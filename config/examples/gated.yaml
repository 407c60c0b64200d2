# Does a shared pathway take what two contexts have in common? (Saxe et al. 2022)
data: {model: network_tables.py:two_contexts, second: [-3, -2, -1, 0, 1, 2, 3]}
network: {module: gated, aligned: [true, false], eps0: [1e-8, 1e-6, 1e-4, 1e-2, 0.3]}
train: {t_max: 10}
record: {extra: [pathways], snapshots: 201}
seeds: 4
figures:
  - name: race
    title: The shared pathway rises first, and the private ones learn what is left
    show: pathway_strength
    x: time
    by: pathway
    panels: second
    where: {aligned: true, eps0: 1e-4, second: [0, 1, 3]}
  - name: sharing
    title: The shared pathway's share, against the second context's target and the start
    show: shared_share
    x: second
    y: eps0
    where: {aligned: false}
