import os

# Test workers and the jobs that they start share a few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
