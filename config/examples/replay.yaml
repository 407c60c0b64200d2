# Which old items must be replayed while a new one is learned?
# (McClelland, McNaughton and Lampinen 2020)
data:
  model: table
  path: wildlife.csv # made up, with model-labelled facts
  omit_features: [is alive] # plants then share nothing with animals, as in the paper
  groups_from: wildlife_groups.csv
  autoassociate: true # inputs overlap, so a new item disturbs those that it resembles
network: {hidden: 32, init_std: 0.002}
train: {algorithm: gd, learning_rate: 0.002, epochs: 5000}
record: {extra: [errors], snapshots: 201}
phases:
  first: {frequency: {owl: 0}}
  replay: # no replay, a little of everything, by similarity, and everything
    frequency:
      birds: [0, 0.3, 1, 1]
      fish: [0, 0.3, 0.2, 1]
      plants: [0, 0.3, 0, 1]
zip: [[replay_frequency_fish, replay_frequency_birds, replay_frequency_plants]]
seeds: 8
figures:
  - name: replay
    title: Each group's error while the owl is learned, under four kinds of replay
    show: group_error
    x: time
    by: group
    panels: replay_frequency_fish
    where: {phase: replay, group: [birds, fish, plants, new bird]}
