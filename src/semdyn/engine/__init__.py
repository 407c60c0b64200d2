"""The engine, which trains batches of runs. From the bottom up:

- `dynamics` has the maths of learning, written once for every back end.
- `batch` says what a back end is given, and what it offers in return.
- `eager` (torch), `compiler` (a CPU) and `cuda` (a GPU) are the back ends, and `paths` picks one.
- `training` turns tables, settings and seeds into batches, and their records into outcomes.
"""
