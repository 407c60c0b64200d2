import pytest
import torch


@pytest.fixture
def float64():
    """Makes float64 torch's default, which the plain loop needs."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
