import pytest


@pytest.fixture
def isolated_from_checkout(monkeypatch):
    """Neither the checkout's code nor its compiled kernels reach an installed `cimf`."""
    for name in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
