# In what order does the Rumelhart network tell its items apart? (Rogers and McClelland 2004)
data:
  model: table
  path: wildlife_relations.csv # made up, with model-labelled facts
  groups_from: wildlife_relations_groups.csv
  input_columns: [2-12] # 8 items and 3 relations
  context_columns: [is, can, has] # the relations enter at the second hidden layer
network:
  depth: 3
  hidden: {1: 8, 2: 15}
  activation: sigmoid
  output_activation: sigmoid
  bias: true
  init_std: 0.1
train: {algorithm: sgd, objective: cross_entropy, learning_rate: 0.1, epochs: 1000}
record: {extra: [representations, errors], snapshots: 201}
seeds: 8
