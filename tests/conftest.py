import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from in_process import InProcess

from satg_scale.engine.ray_session import ray_session

os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle threads would spin against Ray's workers
# Read on import, which torch_geometric causes. `make text-model` fills this; no test downloads.
os.environ |= {"HF_HUB_CACHE": f"{sys.prefix}/models", "HF_HUB_OFFLINE": "1"}

DATA = Path(os.environ.get("SATG_DATA") or Path(__file__).parents[2] / "shared" / "data")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("SATG_DATA names no folder of public graphs")
    return DATA


@pytest.fixture(scope="session")
def ray():
    """One embedded Ray, which every command that asks for Ray in this process then uses."""
    with ray_session():
        yield


@pytest.fixture(scope="session")
def local():
    """The same stages on threads, without the seconds that Ray Train takes to start."""
    return InProcess()
