"""Training: a run is a sequence of phases over a state. It needs only NumPy, SciPy and a back end.

A `Phase` is a `Task` with its settings. A `Start` gives the first `State`, in the `Basis` that the
phase allows. A `Problem` joins the two, and `train.train` takes a batch of those to an `Outcome`.
"""
