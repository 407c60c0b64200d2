# How sure does a softmax become of its classes? (after Garrod et al. 2025)
data: {model: network_tables.py:identity, n_classes: [2, 3, 4, 8, 16]}
network: {output_activation: softmax, init: decoupled, eps0: 0.01}
train: {objective: cross_entropy, weight_decay: [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.1], t_max: 40}
record: {modes: 2, spacing: log, t_first: 0.1} # mode 1 is the mean, which a softmax knows at once
seeds: 1
figures:
  - name: certainty
    title: A softmax learns in a stage too, and weight decay sets where that ends
    show: [strength, loss]
    x: time
    by: weight_decay
    where: {n_classes: 4, mode: 2, weight_decay: [0, 0.1, 0.5, 1.1]}
  - name: collapse
    title: A decay of 1 leaves nothing learned, whatever the number of classes
    show: [final_strength, final_loss]
    x: weight_decay
    y: n_classes
    where: {mode: 2}
