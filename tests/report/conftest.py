import pytest
from report_helpers import HOSTILE, run, tables


@pytest.fixture(scope="session")
def hostile(local, tmp_path_factory):
    """Five classes with awkward names, every kind of token, a sketched hop and embeddings."""
    out = tmp_path_factory.mktemp("hostile")
    chosen = {"label_shells": True, "shells": "sketch", "embeddings": True, "precision": "float32"}
    return run(local, tables(HOSTILE), out, panel=False, **chosen)


@pytest.fixture(scope="session")
def rare(local, tmp_path_factory):
    given = tables(["<b>fraud</b>", "ok"], [0.07, 0.93])
    return run(local, given, tmp_path_factory.mktemp("rare"))
