"""On Ray, the parts of a text table are copied and its words hashed by tasks."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from stores import contents

import satg_scale
from satg_scale import InputError
from satg_scale.engine.base import Engine

BRIEF = {"hops": 1, "pe_dim": 0, "walk_hops": 0, "workers": 2, "column_type": ["x=number"]}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    for module in ("columns", "words"):
        monkeypatch.setattr(f"satg_scale.data.encoders.{module}.SMALL_NODES", 0)
    monkeypatch.setattr("satg_scale.data.readers.tables.files.text._LARGE", 0)
    monkeypatch.setattr("satg_scale.data.encoders.words._BATCH", 150)
    monkeypatch.setattr("satg_scale.data.encoders.row_sorter.BATCH_BYTES", 2**18)
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.integers(90, size=9)) for _ in range(600)]
    nodes = pd.DataFrame({"id": range(600), "about": texts, "x": random.random(600).astype(str)})
    (tmp_path / "edges").mkdir()
    for part in range(3):
        ends = pd.DataFrame(random.integers(600, size=(500, 2)), columns=["source", "target"])
        ends.to_csv(tmp_path / f"edges/part-{part}.csv", index=False)
    return {"edges": tmp_path / "edges", "nodes": nodes}


def test_tasks_read_what_the_driver_does(ray, tmp_path, tables, monkeypatch):
    called, run = Counter(), Engine.map

    def counted(engine, calls, *pinned):
        called.update((engine.name, getattr(each, "func", each).__name__) for each in calls)
        return run(engine, calls, *pinned)

    monkeypatch.setattr(Engine, "map", counted)
    for engine in ("local", "ray"):
        satg_scale.precompute(out=tmp_path / engine, engine=engine, **tables, **BRIEF)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
    assert all(called["ray", name] > 1 for name in ("_copy_part", "_count_words", "_encode_cells"))


def test_a_task_s_bad_cell_is_named(ray, tmp_path, tables):
    model = satg_scale.run(**tables, **BRIEF, task="cluster", clusters=2, engine="local")
    tables["nodes"].loc[577, "x"] = "seven"
    with pytest.raises(InputError, match="'seven' in column 'x', at id '577'"):
        satg_scale.predict(model, **tables, engine="ray", workers=2)
