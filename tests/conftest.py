import gc
import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings
from report_helpers import HOSTILE, run, tables

from satg_scale.engine.ray_session import ray_session

os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle threads would spin against Ray's workers
# Read on import, which torch_geometric causes. `make text-model` fills this; no test downloads.
os.environ |= {"HF_HUB_CACHE": f"{sys.prefix}/models", "HF_HUB_OFFLINE": "1"}

gc.set_threshold(200_000)  # As in `satg` itself, the collector need not keep visiting torch.

DATA = Path(os.environ.get("SATG_DATA") or Path(__file__).parents[2] / "shared" / "data")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give a file to one process, so that its fixtures are made once, and Ray's files to one."""
    with_ray = {item.path for item in items if "ray" in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if item.path in with_ray else item.path.stem))


@pytest.fixture(scope="module")
def quick_runs():
    """Draw no charts, and cut the trees' baseline short. They are most of a small run's cost."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("satg_scale.report.charts.draw", lambda *_: defaultdict(str))
        patch.setattr("satg_scale.models.boosting._EPOCHS", 2)
        yield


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
def hostile(tmp_path_factory):
    """Five classes with awkward names, every kind of token, a sketched hop and embeddings."""
    out = tmp_path_factory.mktemp("hostile")
    chosen = {"label_shells": True, "shells": "sketch", "embeddings": True, "precision": "float32"}
    return run(tables(HOSTILE), out, panel=False, **chosen)


@pytest.fixture(scope="session")
def rare(tmp_path_factory):
    given = tables(["<b>fraud</b>", "ok"], [0.07, 0.93])
    return run(given, tmp_path_factory.mktemp("rare"))
