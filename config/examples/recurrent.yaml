# What does a damaged hub call things, before and after it relearns?
# (Rogers et al. 2004; Jackson et al. 2021)
data: {model: spokes}
network: # fewer, longer ticks than the default, and larger weights, so that it trains in seconds
  module: recurrent
  output_activation: sigmoid
  ticks: 8
  cued_ticks: 5
  scored_ticks: 2
  tick_length: 0.5
  init_std: 0.4
train:
  {algorithm: gd, objective: cross_entropy, optimizer: adam, learning_rate: 0.03, epochs: 800}
record: {extra: [naming], snapshots: 11, modes: 1}
phases:
  learn: {}
  damage: # to what vision tells the hub
    {lesion_layer: to_hub.vision, lesion_weights: [0.1, 0.2, 0.4, 0.6, 0.8, 0.9], epochs: 0}
  relearn: {epochs: 50, learning_rate: 0.01}
seeds: 8
figures:
  - name: naming
    title: Naming from vision, straight after the lesion and after relearning
    show: [naming_correct, naming_superordinate, naming_wrong, naming_omitted]
    x: damage_lesion_weights
    by: variable
    panels: phase
    where: {phase: [damage, relearn]}
    ylabel: share of the concepts
    legend: [correct, superordinate, wrong, omitted]
  - name: recovery
    title: Correct names, against the lesion and the epochs of relearning
    show: naming_correct
    x: epoch
    y: damage_lesion_weights
    where: {phase: relearn}
