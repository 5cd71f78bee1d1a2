import math

import hypothesis
import pytest

from timsah.numerics import dispatch

hypothesis.settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(params=["numpy", "compiled"])
def both_ways(request, monkeypatch):
    """Run a test with the kernels in NumPy, and again compiled."""
    price = math.inf if request.param == "numpy" else 0.0
    monkeypatch.setattr(dispatch, "SECONDS_TO_LOAD_NUMBA", price)
    monkeypatch.setattr(dispatch, "SECONDS_TO_LOAD_KERNEL", price)
