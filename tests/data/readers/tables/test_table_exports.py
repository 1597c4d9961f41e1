"""Other tools' exports: each reads as the clean file, or is refused with advice that works."""

import bz2
import lzma

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import io, sparse

import satg_scale
from satg_scale.data.readers.tables.source import TableSource
from satg_scale.data.readers.tables.specs import TableSpecs
from satg_scale.errors import InputError
from satg_scale.settings import Settings, TableOptions

EDGES, PAIRS = "source,target\n1,2\n2,3\n", [("1", "2"), ("2", "3")]


def column(name, cells):
    return f"id;{name}\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


def folder(path, **parts):
    path.mkdir()
    for name, text in parts.items():
        (path / f"{name}.csv").write_text(text)
    return path


@pytest.mark.parametrize(
    "edges",
    [
        "\n".join(
            nx.generate_edgelist(nx.Graph([(1, 2, {"w": 1, "x": 2}), (2, 3, {"w": 1, "x": 2})]))
        ),
        "node_id\tnode_id\n1\t2\n2\t3\n",
        ":TYPE,:START_ID,:END_ID\nK,1,2\nK,2,3\n",
        "~id,~from,~to\ne1,1,2\ne2,2,3\n",
        '"from" "to"\n"7" 1 2\n"8" 2 3\n',
        "1 2 0,5\n2 3 1,5\n",
        "1,2,A|B|C|D\n2,3,A|B|C|D\n",
        "1;2;0,1,0,0\n2;3;1,0,0,1\n",
        "1\t2\tlikes a lot\n2\t3\tknows\n",
    ],
)
def test_edge_lists(read, edges):
    assert read(edges).edges == PAIRS


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"edges": "0,1.0\n1,2.0\n"}, "rewritten as numbers.*'1 and 1.0'"),
        ({"edges": "100000,1\n1e+05,2\n"}, "rewritten as numbers"),
        ({"edges": "1.29E+18,1.3E+18\n1.3E+18,1.31E+18\n"}, "digits are lost"),
        ({"nodes": "id\n1.29E+18\n1.29E+18\n"}, "digits are lost"),
        ({"edges": "0,1,2,3,4,5,6\n1,2,3,4,5,6,0\n"}, "2 rows and 7 columns"),
        ({"edges": "0,1,0\n1,0,1\n0,1,0\n"}, "adjacency matrix"),
        ({"edges": b""}, "is empty"),
        ({"edges": b"MATLAB 5.0 MAT-file\0\xff"}, "MATLAB file"),
        ({"edges": b"<?xml version='1.0'?>\n<graphml>"}, "XML file"),
        ({"nodes": "id,train_mask,test_mask\n1,1,1\n"}, "two masks"),
    ],
)
def test_refusals_name_the_cause(read, tables, message):
    with pytest.raises(InputError, match=message):
        read(**tables)


@pytest.mark.parametrize(
    ("tables", "advice", "options"),
    [
        ({"edges": "1:2\n2:3\n"}, "--separator", {"separator": ":"}),
        ({"nodes": "id,new_id\na,1\nb,2\nc,3\n"}, "--id-column new_id", {"id_column": "new_id"}),
        ({"nodes": "1 0 a\n2 1 b\n3 1 a\n"}, "--id-column 'column 1'", {"id_column": "column 1"}),
        ({"nodes": "key\n1\n2\n3\n"}, "--id-column", {"id_column": "key"}),
        ({"labels": "id,y\n1,a\n"}, "--label-column", {"label_column": "y"}),
        ({"nodes": column("x", ["1,500"] * 4)}, "--decimal comma", {"decimal": "comma"}),
        ({"nodes": column("x", ["1/2/2024"] * 4)}, "--date-format", {"date_format": "%d/%m/%Y"}),
        ({"nodes": column("x", [1, 2, 3, "no"])}, "--missing-value", {"missing_value": ("no",)}),
        ({"nodes": column("x", [1, 2, 3, "no"])}, "--exclude", {"exclude": ("x",)}),
        (
            {"edges": "1,2,0,0,0,0\n2,3,0,0,0,0\n"},
            "--source-column",
            {"source_column": "column 1", "target_column": "column 2"},
        ),
    ],
)
def test_advice_works(read, tables, advice, options):
    tables = {"edges": EDGES} | tables
    with pytest.raises(InputError, match=advice):
        read(**tables)
    assert read(**tables, **options).edges == PAIRS


def test_a_node_table_keeps_two_spellings_apart(read):
    graph = read("1,1.0\n", "id\n1\n1.0\n", column_type=("id=text",))
    assert graph.edges == [("1", "1.0")]


def test_lines_that_may_be_rows_or_comments_are_refused_until_the_separator_is_given(read):
    edges, nodes = "# tags\nu1 u2\n#t1 u2\nu2 u1\n", "id,x\nu1,1\nu2,2\n#t1,3\n"
    for given in (edges, "#t1 #t2 1\n#t2 #t3 1\n"):
        with pytest.raises(InputError, match=r"'#t1 .*--separator space"):
            read(given)
    assert ("#t1", "u2") in read(edges, nodes, separator="space").edges


@pytest.mark.parametrize("options", [{}, {"separator": "::"}])
def test_movielens_double_colons(read, options):
    assert read("1::2::5::978300760\n2::3::3::978302109\n", **options).edges == PAIRS


def test_a_header_with_too_few_names_is_not_skipped(read):
    edges = "user_id,item_id,timestamp,features\n0,7,0.0,0.1,0.0\n1,8,1.0,0.2,0.3\n"
    for options in ({}, {"time_column": "timestamp"}):
        with pytest.raises(InputError, match="has 4 names, and the rows have 5 cells"):
            read(edges, **options)


@pytest.mark.parametrize("spread", [1, 5])
def test_adjacency_lists_are_not_taken_for_edges(read, spread):
    rows = [[u, *((7 * u + 4 * k) % 30 for k in range(5 + u % spread))] for u in range(40)]
    with pytest.raises(InputError, match="like adjacency lists"):
        read("".join(" ".join(map(str, row)) + "\n" for row in rows))


def test_zoned_times_in_nanoseconds(read):
    times = pd.date_range("2024-01-01", periods=2, tz="Europe/Berlin", unit="ns")
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3], "ts": times})
    fine, coarse = (
        read(edges.assign(ts=times.as_unit(unit)), time_column="ts") for unit in ("ns", "us")
    )
    assert fine.metadata.period == coarse.metadata.period is not None


def test_a_folder_is_never_read_past_its_log(read, tmp_path):
    (tmp_path / "t/_delta_log").mkdir(parents=True)
    pd.DataFrame(PAIRS).rename(columns=str).to_parquet(tmp_path / "t/0.parquet")
    for given in ("t", "t/*.parquet"):
        with pytest.raises(InputError, match="Delta Lake"):
            read(tmp_path / given)


def test_formats_with_a_library(read, tmp_path):
    frame = pd.DataFrame({"source": [1, 2], "target": [2, 3]})
    (tmp_path / "e.bz2").write_bytes(bz2.compress(EDGES.encode()))
    (tmp_path / "e.xz").write_bytes(lzma.compress(EDGES.encode()))
    frame.to_csv(tmp_path / "e.zip", index=False)
    frame.to_feather(tmp_path / "e.feather")
    frame.to_orc(tmp_path / "e.orc")
    frame.to_json(tmp_path / "e.jsonl", orient="records", lines=True)
    np.save(tmp_path / "e.npy", [[1, 2, 2], [2, 3, 3]])
    for field in ("pattern", "real"):
        io.mmwrite(tmp_path / f"e.{field}.mtx", sparse.eye_array(3, k=1).tocoo(), field=field)
    for path in tmp_path.glob("e.*"):
        assert {(str(a), str(b)) for a, b in read(path).edges} == set(PAIRS), path


def test_masks_are_the_split(read):
    graph = read(nodes="id,train_mask,val_mask,test_mask\n1,True,0,0\n2,False,1,0\n3,False,0,1\n")
    assert (graph.splits.tolist(), graph.metadata.features) == ([[1], [2], [3]], [])


def test_a_bare_list(read):
    graph = read(nodes="node_id\tfeature\n1\t0,1,0,0\n2\t1,0,0,1\n")
    assert graph.matrix.tolist() == [[0, 1, 0, 0], [1, 0, 0, 1]]


def test_columns_by_position(read):
    nodes, first = "1 5 a\n2 6 b\n", {"id_column": "column 1"}
    graph = read(nodes=nodes, label_column="column 3", **first)
    assert (graph.labels, graph.features) == (["a", "b"], {"column 2": [5, 6]})
    assert read(nodes=nodes, labels="1 x\n2 y\n", **first).labels == ["x", "y"]


def test_a_header_in_a_file_of_its_own(read, tmp_path):
    edges = folder(tmp_path / "e", data="1,K,2\n2,K,3\n", header=":START_ID,:TYPE,:END_ID\n")
    nodes = folder(tmp_path / "n", data="1,4\n2,5\n3,6\n", header="id:ID,age:int\n")
    graph = read(edges, nodes)
    assert (graph.edges, graph.features) == (PAIRS, {"age:int": [4, 5, 6]})


def test_spark_parts(read, tmp_path):
    nodes = folder(tmp_path / "n", a="", b="id,x\n", c='id,x\n1,"a \\"b\\", c"\n2,d\n')
    assert read(nodes=nodes).metadata.encoders[0]["values"] == ['a "b", c', "d"]
    assert read(nodes='id,x\n1,"c:\\"\n2,"d"\n').metadata.encoders[0]["values"] == ["c:\\", "d"]


def test_spark_vectors(read):
    vectors = [
        {"type": 0, "size": 3, "indices": [2], "values": [5.0]},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
    ]
    graph = read(nodes=pa.table({"id": [1, 2], "x": vectors}))
    assert graph.matrix.tolist() == [[0, 0, 5], [1, 2, 3]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9 Feb 2024", "11 Feb 2024"], [0, 2]),
        (["11/02/2024", "13/02/2024"], [0, 2]),
        (["5123,25", "1000,5"], [5123.25, 1000.5]),
        (['"5,123.25"', "1000"], [5123.25, 1000]),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2.5], [-1, 0, 1.5]),
        (["[1700000000]", "[1700000001.5]"], [0, 1.5]),
    ],
)
def test_a_column_with_one_reading_keeps_it_for_later_tables(read, cells, values):
    graph = read(nodes=column("x", cells))
    assert graph.matrix[:, 0].tolist() == values
    later = read(nodes=column("x", cells[:1]), encoders=graph.metadata.encoders)
    assert later.matrix[0, 0] == values[0]


@pytest.mark.parametrize("cells", [["null", "alt", "null"], ["none", "1", "none"]])
def test_a_class_that_looks_missing(read, cells):
    nodes, word = column("label", cells), cells[0]
    notes = read(nodes=nodes).notes
    assert f"'{word}' on 2 rows" in notes and f"--keep-class={word}" in notes
    graph = read(nodes=nodes, keep_class=(word,))
    assert (graph.labels, graph.warnings) == (cells, "")


def test_only_what_was_typed_is_a_pattern(read, tmp_path, monkeypatch):
    folder(tmp_path / "x1", e="8,9\n")
    monkeypatch.chdir(folder(tmp_path / "x[1]", e=EDGES))
    assert read("*.csv").edges == PAIRS


def test_a_split_column_that_lay_elsewhere_is_not_taken_as_read():
    tables = pa.table({"source": [1], "target": [2]}), pa.table({"id": [1, 2]})
    options = TableOptions(split_column="fold")
    apart, alone = (
        TableSource(
            TableSpecs.of_tables(*[*tables, None][:3], options), settings=Settings.of(split=s)
        )
        for s in ("file", None)
    )
    assert apart.fingerprint("labels") != alone.fingerprint("labels")


def test_implausible_graphs(tmp_path):
    edges = pa.table({"source": [0], "target": [1]})
    nodes = pa.table({"Id": range(60), "Label": [f"n{i}" for i in range(60)], "y": [0, 1] * 30})
    with pytest.raises(InputError, match=r"one class a node.*--label-column"):
        satg_scale.plan(edges=edges, nodes=nodes)
    plan = satg_scale.plan(edges=edges, nodes=nodes, label_column="y", exclude="Label")
    assert "58 of 60 have no edge" in " ".join(plan["warnings"])
