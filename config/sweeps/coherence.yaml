# When does a network find a category that is hidden in noise? Only if its coherence exceeds 1.
data:
  model: planted
  n_items: [25, 100, 400] # the threshold sharpens with size
  aspect: 0.625 # items per feature
  coherence: {linspace: [0.25, 4, 16]}
network: {hidden: 4, eps0: 1e-6}
# Near the threshold the top modes are close, and take long to part. Keep t_max well above 10.
train:
  algorithm: flow
  t_max: 100
  rtol: 1e-6 # faster than the default, and the overlaps move by less than 1e-6
record: {modes: 2, snapshots: 100}
seeds: 16
