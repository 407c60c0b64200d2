# Why does a deep network learn in stages? From a small start it waits, and then learns at once.
data: {model: four_items}
network:
  depth: [1, 2] # 1 is a shallow network
  init: [decoupled, gaussian] # the theory assumes the first; the second is what people use
  eps0: [1e-2, 1e-4, 1e-8, 1e-12, 1e-16, 1e-24, 1e-32, 1e-40, 1e-48, 1e-64, 1e-80, 1e-100]
record: {snapshots: 200}
seeds: 8
