# What does a damaged network lose first, and what does it say instead?
# (Rogers et al. 2004; Jarvis et al. 2025)
data:
  model: table
  path: wildlife.csv # made up, with model-labelled facts
  omit_items: [owl] # leaves a binary tree of eight items
  groups_from: wildlife_groups.csv
network: {hidden: 16, init_std: 0.001}
train: {algorithm: gd, learning_rate: 0.01, epochs: 3000}
record:
  extra: [damage_measures.py:relative_error, damage_measures.py:typical_intrusion]
  snapshots: 40
phases:
  learn: {} # trained once for all lesions
  damage: {lesion_units: [0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875], epochs: 0}
  relearn: {}
seeds: 32
figures:
  - name: levels
    title: Fine distinctions suffer most, before relearning and after it
    show: [relative_error_domain, relative_error_kind, relative_error_item]
    x: damage_lesion_units
    by: variable
    panels: phase
    where: {phase: [damage, relearn]}
