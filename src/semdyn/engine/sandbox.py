"""Sets torch's global state for a user's code, and restores it afterwards."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

# For an operation without a rule of its own, `vmap` warns that it loops over the runs.
warnings.filterwarnings("ignore", "There is a performance drop")


@contextmanager
def tensor_defaults(dtype: torch.dtype, device: str = "cpu") -> Iterator[None]:
    """Give a dtype and a device to the tensors that code creates, such as `torch.eye(3)`."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with nullcontext() if device == "cpu" else torch.device(device):
            yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def sandbox(dtype: str) -> Iterator[None]:
    """Set a default dtype and turn autograd on. Afterwards, restore those and all generators."""
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        with (
            tensor_defaults(getattr(torch, dtype)),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        random.setstate(states[2])


def reseed(seed: int) -> None:
    """Seed the global generators of torch on the CPU, of NumPy and of Python."""
    torch.default_generator.manual_seed(seed % 2**64)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)
