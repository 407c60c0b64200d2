# When should a network stop learning from a noisy teacher? (Lampinen and Ganguli 2019)
data:
  model: teacher # one mode, under noise whose singular values reach 1.7
  n_items: 100
  n_features: 50
  signal: [2, 3, 4]
network: {hidden: 50, init: decoupled, eps0: 1e-5}
train: {t_max: 15, rtol: 1e-6}
record: {modes: 4, snapshots: 151}
seeds: 8
figures:
  - name: stopping
    title: The test loss is least after the signal's mode, and before the noise's
    show: test_loss
    x: time
    by: signal
    yscale: log
