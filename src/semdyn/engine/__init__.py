"""The engine, which trains batches of runs. From the bottom up:

- `dynamics` has the maths of learning, written once for every back end.
- `batch` says what a back end is given, and what it offers in return.
- `eager` (torch), `compiler` (a CPU) and `cuda` (a GPU) are the back ends, and `paths` picks one.
- `training` turns tables, settings and seeds into batches, and their records into outcomes.
"""

import os

# Otherwise torch's CUDA build sends outer products to Triton, which needs a C compiler on the node.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
