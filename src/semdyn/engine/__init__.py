"""Batched training in the SVD basis. Needs only NumPy, SciPy and torch.

`settings`, `layout`, `modes`, `start` and `problem` load without torch; `training` is the way in.
"""
