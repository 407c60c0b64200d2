"""The maths of learning, written once as pure functions over the array protocol in `ops`.

Nothing here imports a back end. NumPy and torch run these functions as they stand, and the
compiled back end traces them into machine code.
"""
