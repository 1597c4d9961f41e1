"""Predictions that are too large for one file are a folder of parts under the same name."""

import duckdb
import pandas as pd
import pytest
from graphs import BRIEF, communities

import satg_scale
from satg_scale import InputError
from satg_scale.pipeline import predictions
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

MATRIX, FEATURES, LABELS = communities(1300)
QUICK = BRIEF | {"hops": 1, "walk_hops": 0, "label_rounds": 0, "baselines": False}


def run(out, **chosen):
    return satg_scale.run(MATRIX, out, features=FEATURES, labels=LABELS, **QUICK | chosen)


@pytest.fixture
def in_parts(monkeypatch):
    def use(parts=True):
        monkeypatch.setattr(predictions, "_MOST_FILE_BYTES", 1 if parts else 2**30)
        monkeypatch.setattr(predictions, "_PART_BYTES", 25_000)

    return use


def test_parts_hold_the_file_s_rows_for_every_reader_and_each_replaces_the_other(
    tmp_path, in_parts
):
    path = tmp_path / "predictions.parquet"
    whole = run(tmp_path)
    expected, explained = whole.predictions, satg_scale.explain(whole, 1299)
    in_parts()
    path.unlink()
    assert run(tmp_path).predictions.equals(expected) and len(list(path.iterdir())) == 3
    assert pd.read_parquet(path).equals(expected)
    assert duckdb.read_parquet(f"{path}/*.parquet").df()["id"].tolist() == list(range(1300))
    assert satg_scale.explain(tmp_path, 1299) == explained and verify(str(tmp_path))[1] == []

    (last := max(path.iterdir())).write_bytes(b"PAR1")
    assert last.name in verify(str(tmp_path))[1][0]
    in_parts(False)
    assert run(tmp_path).predictions.equals(expected) and path.is_file()


def test_a_folder_with_a_file_of_the_user_s_is_not_replaced(tmp_path, in_parts):
    in_parts()
    result, out = run(tmp_path / "run"), tmp_path / "later.parquet"
    for _ in range(2):
        satg_scale.predict(result, MATRIX, out, features=FEATURES)
    assert len(pd.read_parquet(out)) == 1300
    for folder in (out, tmp_path / "run/predictions.parquet"):
        (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="Choose another --out"):
        satg_scale.predict(result, MATRIX, out, features=FEATURES)
    with pytest.raises(InputError, match="satg did not write"):
        run(tmp_path / "run", seed=1)
    assert len(list(tmp_path.rglob("notes.txt"))) == 2
