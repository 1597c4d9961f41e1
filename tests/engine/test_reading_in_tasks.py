"""Tasks and threads read what one thread does, and a broken reading resumes."""

import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xxhash
from stores import contents, finished_files, manifests, rewritten, write_graph

import satg_scale
from satg_scale import InputError
from satg_scale.data import fingerprints
from satg_scale.data.readers.tables import batches
from satg_scale.data.readers.tables.files import copying
from satg_scale.data.readers.tables.files.lines import Header, copy_rows
from satg_scale.engine.base import Engine
from satg_scale.graph import scatter
from satg_scale.settings import TableOptions

BRIEF = {"hops": 1, "pe_dim": 0, "walk_hops": 0, "workers": 2, "column_type": ["x=number"]}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    for module in ("columns", "words"):
        monkeypatch.setattr(f"satg_scale.data.encoders.{module}.SMALL_NODES", 0)
    monkeypatch.setattr(copying, "_LARGE", 0)
    monkeypatch.setattr(copying, "_PIECE", 1500)
    monkeypatch.setattr(fingerprints, "_LARGE", 0)
    monkeypatch.setattr(fingerprints, "_SHARE", 1)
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
    for name in ("_hash_blocks", "call", "_count_words", "_encode_cells"):
        assert called["ray", name] > 1, name


def test_a_task_s_bad_cell_is_named(ray, tmp_path, tables):
    model = satg_scale.run(**tables, **BRIEF, task="cluster", clusters=2, engine="local")
    tables["nodes"].loc[577, "x"] = "seven"
    with pytest.raises(InputError, match="'seven' in column 'x', at id '577'"):
        satg_scale.predict(model, **tables, engine="ray", workers=2)


def test_threads_fit_and_encode_the_columns_that_one_does(tmp_path, tables, monkeypatch):
    random, nodes = np.random.default_rng(1), tables["nodes"]
    for number in range(6):
        nodes[f"kind{number}"] = random.choice(["red", "Red ", f"blue{number}", ""], 600)
        nodes[f"size{number}"] = random.lognormal(sigma=number, size=600).astype(str)
    monkeypatch.setattr("satg_scale.data.encoders.fit._LONG", 0)
    for threads in (1, 4):
        monkeypatch.setattr("satg_scale.data.duck.usable_cpus", lambda threads=threads: threads)
        out = tmp_path / str(threads)
        satg_scale.precompute(out=out, engine="local", memory="4GiB", **tables, **BRIEF)
    assert contents(tmp_path / "4") == contents(tmp_path / "1")
    one, four = (manifests(tmp_path)[tmp_path / name / "nodes.zarr"]["facts"] for name in "14")
    assert four == one and len(one["encoders"]) == 14


def test_a_fingerprint_is_that_of_each_file_s_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_BLOCK", 100)
    monkeypatch.setattr(fingerprints, "_SHARE", 150)
    digest, expected, paths = xxhash.xxh3_128_hexdigest, [], []
    for size in (0, 7, 100, 101, 350, 8):
        data = np.random.default_rng(size).bytes(size)
        paths.append(tmp_path / str(size))
        paths[-1].write_bytes(data)
        blocks = " ".join(digest(data[at : at + 100]) for at in range(0, size, 100))
        expected.append(digest(blocks.encode() if size > 100 else data))
    assert fingerprints.fingerprint_files(map(str, paths)) == digest(" ".join(expected).encode())


@pytest.mark.parametrize("seed", range(30))
def test_a_file_s_pieces_give_the_copy_that_the_whole_does(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    rows = [
        "1,plain",
        '2,"with, comma"',
        "# a comment",
        "",
        "id,text",
        "3,\u00e9\u4e16",
        '4,"a ""b"""',
    ]
    if seed % 2:  # A cut may fall within these cells, whose lines look like comments and rows.
        rows += ['5,"first\n# kept\n\nlast"', '6,"x\n7,y\nid,text\nz"']
    end = "\r\n" if seed % 3 else "\n"
    text = end.join(["a title", "id,text", *random.choice(rows, 60)]) + end * (seed % 5 > 0)
    (file := tmp_path / "table.csv").write_bytes(text.encode())
    header = Header(",", ("id", "text"), "id,text", start=2)
    whole = copy_rows(str(file), header, TableOptions(), tmp_path / "whole")

    monkeypatch.setattr(copying, "_LARGE", 0)
    monkeypatch.setattr(copying, "_PIECE", int(random.integers(20, 200)))
    assert len(copying._spans(str(file), file.stat().st_size, TableOptions())) > 1
    [copy] = copying.copy_parts([copying.Part(str(file), header, tmp_path / "cut")], TableOptions())
    assert copy.path.read_bytes() == whole.path.read_bytes()
    assert vars(copy) == vars(whole) | {"path": copy.path}
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "whole", "cut"}


def test_a_bad_line_in_a_late_piece_has_its_own_number(tmp_path, tables):
    lines = ["source,target", *(f"{n},{n + 1}" for n in range(1000, 2000))]
    lines[900] += ",extra"
    (tmp_path / "long.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 901 has too many cells"):
        satg_scale.precompute(edges=tmp_path / "long.csv", out=tmp_path / "out", engine="local")


@pytest.mark.parametrize("directed", [False, True])
def test_a_broken_reading_resumes_though_its_rows_come_in_another_order(
    tmp_path, tables, monkeypatch, directed
):
    """DuckDB's threads finish in any order, and so decide which rows each stream gets."""
    options = tables | BRIEF | {"engine": "local", "workers": 1, "directed": directed}
    monkeypatch.setattr(batches, "STREAM_ROWS", 500)
    satg_scale.precompute(out=tmp_path / "whole", **options)

    started, real_scatter, real_store = [], scatter._scatter, batches.store_batches

    def scatter_until_the_last(*arguments):
        started.append(True)
        if len(started) == (6 if directed else 3):
            raise KeyboardInterrupt
        return real_scatter(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scatter, "_scatter", scatter_until_the_last)
        satg_scale.precompute(out=tmp_path / "broken", **options)
    monkeypatch.setattr(batches, "store_batches", lambda rows, to: real_store([*rows][::-1], to))
    satg_scale.precompute(out=tmp_path / "broken", **options)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_a_refusal_waits_for_the_columns_that_threads_are_counting(tmp_path, tables, monkeypatch):
    monkeypatch.setattr("satg_scale.data.encoders.fit.MAX_FEATURES", 1)
    nodes = tables["nodes"].assign(**{f"kind{n}": ["a", "b"] * 300 for n in range(4)})
    before = threading.active_count()
    with pytest.raises(InputError, match="the limit is 1") as refusal:
        satg_scale.plan(edges=tables["edges"], nodes=nodes)
    assert threading.active_count() <= before, refusal


def test_a_run_broken_off_while_it_merges_edges_writes_no_finished_file_again(
    tmp_path, monkeypatch
):
    def stop(*_):
        raise KeyboardInterrupt

    graph, out = write_graph(tmp_path / "graph.npz", 600), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("satg_scale.graph.ingest.merge_edges", stop)
        satg_scale.precompute(graph, out, hops=1, pe_dim=0, walk_hops=0)
    before = finished_files(out)
    satg_scale.precompute(graph, out, hops=1, pe_dim=0, walk_hops=0)
    assert "labels.zarr/codes/c/0" in before and rewritten(out, before) == set()
