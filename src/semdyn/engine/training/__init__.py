"""Training: a run is a sequence of phases over a state. This needs only NumPy, SciPy and a back
end.

A `Phase` is a `Task` with its settings. A `Start` draws a run's first `State`, in the `Basis` that
the phase allows. A phase and a state make a `Problem`, and `train.train` takes a batch of problems
to an `Outcome`.
"""
