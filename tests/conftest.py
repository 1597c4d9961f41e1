import os
from pathlib import Path

import pytest
from hypothesis import settings

from satg_scale.cluster.connect import ray_session
from satg_scale.pipeline import Pipeline
from satg_scale.report.terminal import Terminal

os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle threads would spin against Ray's workers

DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("the public graphs are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def ray():
    """One embedded Ray, which every command run in this process then uses."""
    with ray_session():
        yield


@pytest.fixture(scope="session")
def local():
    """The same stages on threads, without the seconds that Ray Train takes to start."""
    return Pipeline.local(Terminal(quiet=True))
