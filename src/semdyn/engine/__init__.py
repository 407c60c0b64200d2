"""Batched training in the SVD basis. Needs only NumPy, SciPy and torch; `training` is the way in.

There are two paths. `batch` trains with torch, on any device, and is the reference. `compiled`
trains small networks on the CPU where llvmlite is installed, and `choice` decides between them.
Neither library is loaded until a batch takes its path.
"""
