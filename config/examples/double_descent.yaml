# Can more examples make a network worse? (Advani, Saxe and Sompolinsky 2020)
data:
  model: regression
  n_dimensions: 40
  n_examples: [10, 20, 30, 36, 40, 44, 50, 60, 80]
  n_test_examples: 100
  noise: 0.5
network: {depth: 1}
train: {t_max: 300, rtol: 1e-6}
record: {spacing: log, t_first: 0.1, snapshots: 40}
seeds: 24
figures:
  - name: peak
    title: Long training does worst with as many examples as dimensions
    show:
      - network_views.py:test_error
      - network_views.py:large_limit
      - network_views.py:stopped_early
    x: n_examples
    by: variable
    ylabel: mean squared test error
    legend: [at the end, formula, stopped early]
  - name: overfitting
    title: The test error against the training time and the examples
    show: network_views.py:test_error
    x: time
    y: n_examples
    barlabel: mean squared test error
    contour: 1.25 # the error of a network that says 0
