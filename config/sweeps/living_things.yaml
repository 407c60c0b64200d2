# Does a network learn a table from a spreadsheet when the theory says? See docs/start/tutorial.md.
data:
  model: table
  path: living_things.csv # relative to this file; a made-up example with model-labelled facts
network: {eps0: 1e-6}
record: {modes: 4}
seeds: 4
