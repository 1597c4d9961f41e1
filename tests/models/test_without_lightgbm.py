"""Where LightGBM cannot be loaded, as on a Mac without libomp, only the trees are missed."""

import sys

import pytest
from graphs import communities

import satg_scale
from satg_scale.errors import InputError
from satg_scale.models.boosting import lightgbm_import_error

MATRIX, FEATURES, LABELS = communities(120)
GIVEN = {"features": FEATURES, "epochs": 1, "pe_dim": 0}


@pytest.fixture(autouse=True)
def no_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    lightgbm_import_error.cache_clear()
    yield
    lightgbm_import_error.cache_clear()


@pytest.mark.parametrize("task", [{"labels": LABELS}, {"task": "link"}])
def test_a_run_goes_on_without_its_baseline(task, capsys):
    metrics = satg_scale.run(MATRIX, **GIVEN, **task).metrics
    assert metrics["test"]["intervals"] and "trees" not in metrics
    assert "brew install libomp" in capsys.readouterr().err


def test_a_head_of_trees_is_refused_before_any_token(tmp_path):
    with pytest.raises(InputError, match="brew install libomp"):
        satg_scale.run(MATRIX, tmp_path, **GIVEN, labels=LABELS, head="trees")
    assert not (tmp_path / "shells.zarr").exists()
