"""Seeds for tests of random cases."""

import pytest


def seeds(quick, total):
    """The first few run by default, and the rest only in a soak."""
    return [pytest.param(s, marks=() if s < quick else pytest.mark.soak) for s in range(total)]
