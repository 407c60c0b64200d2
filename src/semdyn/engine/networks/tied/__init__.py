"""`module: tied`: an embedding W that learns a symmetric table M as WWᵀ.

`module` is the network itself, in plain torch. All else is optional, and changes no result:

- `task` has the table's eigenmodes, and refuses a table that does not suit the network;
- `shortcuts` has the gradient written out, in the eigenbasis or in the table's own;
- `predictions` has what theory says of a run: its twin, its largest step and its duration;
- `optimum` judges whether a run has converged;
- `architecture` gives these to the engine.

The parameter is Wᵀ, (unit, item), as a linear layer holds it.
"""
