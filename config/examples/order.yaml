# Does it matter when an item is met? (Flesch et al. 2023; Ellis and Lambon Ralph 2000)
data:
  model: tree # with flip 0.5, unrelated patterns of ±1
  flip: 0.5
  n_items: 16
  n_features: 24
  groups_from: order_groups.csv # items 1 to 8 are early, and the rest late
  autoassociate: true
network: {hidden: 12, init_std: 0.01} # too narrow for all 16 items
train: {algorithm: gd, learning_rate: 0.001, epochs: 1000}
record: {extra: [errors], snapshots: 101}
phases: # blocked, cumulative, and interleaved
  first: {frequency: {late: [0, 1]}}
  second: {frequency: {early: [0, 1]}, epochs: 3000}
exclude: [{first_frequency_late: 1, second_frequency_early: 0}]
seeds: 32
figures:
  - name: order
    title: Early and late items under blocked, cumulative and interleaved training
    show: group_error
    x: time
    by: group
    panels: [first_frequency_late, second_frequency_early]
