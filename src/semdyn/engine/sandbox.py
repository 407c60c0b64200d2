"""Sets torch's global state for a user's code, and restores it afterwards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def sandbox(dtype: str) -> Iterator[None]:
    """Set a default dtype and turn autograd on. Afterwards, restore those and all generators."""
    default = torch.get_default_dtype()
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    torch.set_default_dtype(getattr(torch, dtype))
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(default)
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        random.setstate(states[2])


def reseed(seed: int) -> None:
    """Seed the global generators of torch on the CPU, of NumPy and of Python."""
    torch.default_generator.manual_seed(seed % 2**64)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)
