import gc
import os

import pytest
from hypothesis import settings

from tests.support import corpus
from tests.support.cli import command  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="also run the long tests")
    parser.addoption("--update-pins", action="store_true", help="rewrite what tests/pins holds")


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: a long test, run only with --soak")
    if os.environ.get("CGEN_REQUIRE_CORPUS") and not corpus.ROOT.is_dir():
        raise pytest.UsageError(f"the corpus is required here, but {corpus.ROOT} is missing")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--soak"):
        items[:] = [item for item in items if not item.get_closest_marker("soak")]


def pytest_collection_finish():
    # Python would otherwise walk all the collected tests again and again in search of cycles.
    gc.freeze()
    gc.set_threshold(50_000)
