"""Ids, the join of edges to nodes, and the places that tables come from."""

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import satg_scale
from satg_scale.data.readers.tables.source import TableSource
from satg_scale.data.readers.tables.specs import TableSpecs
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

NODES = "id,age\na,1\nb,2\nc,3\n"


def test_repeats_and_loops_in_two_files_all_reach_the_pipeline(read, tmp_path):
    (tmp_path / "1.csv").write_text("source,target\na,b\na,b\na,a\n")
    (tmp_path / "2.csv").write_text("target;source\nb;a\na;b\n")
    graph = read([tmp_path / "1.csv", tmp_path / "2.csv"])
    assert graph.edges == [("a", "a"), ("a", "b"), ("a", "b"), ("a", "b"), ("b", "a")]
    assert graph.metadata.features == graph.metadata.encoders == []


@pytest.mark.parametrize(("edges", "count"), [("source,target\na,b\n", 1), ("source,target\n", 0)])
def test_nodes_without_edges_stay(read, edges, count):
    graph = read(edges, "id\na\nb\n\nc\nd\ne\n")
    assert (graph.ids, len(graph.edges)) == (list("abcde"), count)


def test_ids_are_opaque_and_in_order_of_length_then_bytes(read):
    ids = ["007", "7", "NA", "1e3", "9007199254740993", "é", "Z", "a", "#tag", "<script>", "=1+1"]
    graph = read("source,target\n" + "".join(f"{node},7\n" for node in ids))
    assert graph.ids == sorted(ids, key=lambda node: (len(node.encode()), node.encode()))
    assert graph.edges == sorted((node, "7") for node in ids)
    assert not graph.metadata.numbered


@pytest.mark.parametrize(("big", "kind"), [(2**53 + 1, pa.int64()), (2**64 - 1, pa.uint64())])
def test_integer_ids_match_text_and_stay_integers(read, tmp_path, big, kind):
    pq.write_table(pa.table({"id": pa.array([big, 10, 9], kind)}), tmp_path / "n.parquet")
    graph = read(f"source,target\n{big},9\n", tmp_path / "n.parquet")
    assert (graph.ids, graph.edges) == ([9, 10, big], [(big, 9)])


def test_an_added_text_id_is_not_rounded_to_an_integer(read):
    graph = read("source,target\n007,7\n", pa.table({"id": [7]}), unknown_ids="add")
    assert graph.ids == ["7", "007"]


def test_unknown_ids_are_refused_dropped_or_added(read):
    edges = "source,target\na,b\na,x\ny,x\n,c\n"
    with pytest.raises(InputError, match=r"edges.csv.* 2 with an id .*'x', 'y' and 1 with a blank"):
        read(edges, NODES)
    dropped = read(edges, NODES, unknown_ids="drop")
    assert (dropped.ids, dropped.edges) == (list("abc"), [("a", "b")])
    assert "dropped, of 4 edges" in dropped.warnings
    added = read(edges, NODES, unknown_ids="add")
    assert added.edges == [("a", "b"), ("a", "x"), ("y", "x")]
    assert added.features == {"age": [1, 2, 3, 2, 2], "age (missing)": [0, 0, 0, 1, 1]}
    assert "missing: 2, such as 'x', 'y'" in added.warnings


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"edges": pd.DataFrame({"source": [1, None], "target": [2, 3]})}, "type float"),
        ({"edges": pd.DataFrame({"source": [1, "a"], "target": [2, 3]})}, "one type in each"),
        ({"edges": "source,target\na,\n"}, "1 with a blank end, such as at 'a'"),
        ({"edges": "source,target\n"}, "has 0 nodes"),
        ({"edges": f"source,target\na,{'x' * 5000}\n"}, "ids of over 4,096 bytes"),
        ({"edges": "/no/such/edges.csv"}, "does not exist"),
        ({"nodes": NODES + "b,4\n"}, r"nodes.csv: ids on more than one row: 1, such as 'b'"),
        ({"nodes": NODES + ",4\n"}, "blank 'id': 1"),
        ({"nodes": "account,age\na,1\n"}, r"it has 'account', 'age'.*--id-column"),
        ({"nodes": "id,age,Age\na,1,2\n"}, "two columns named 'age'"),
        ({"nodes": "id," + ",".join(map(str, range(10_000))) + "\n"}, "10,001 columns"),
        ({"nodes": NODES, "source_column": "payer"}, r"no column 'payer'.*--source-column"),
    ],
)
def test_bad_tables_are_refused_by_name(read, tables, message):
    with pytest.raises(InputError, match=message):
        read(**tables)


def test_endpoint_columns_are_chosen_by_name(read):
    edges = "ref,payee,payer\n1,a,b\n"
    named = read(edges, source_column="Payer", target_column="payee")
    assert named.edges == [("b", "a")] and "edge columns not used: 'ref'." in named.notes


def test_a_pandas_index_is_an_id_only_if_named(read, tmp_path):
    edges = pd.DataFrame(np.array([[5, 7]]))
    nodes = pd.DataFrame({"id": [7, 5, 6], "x": [1.0, 2.0, 3.0]}, index=[4, 0, 9])
    nodes.to_csv(tmp_path / "n.csv")
    nodes.to_parquet(tmp_path / "n.parquet")
    for table in (nodes, nodes.set_index("id"), tmp_path / "n.csv", tmp_path / "n.parquet"):
        assert read(edges, table).features == {"x": [2, 3, 1]}


@pytest.mark.parametrize("root", ["{}/it's [a] week=1", "memory://{}/tables"])
def test_a_folder_of_parquet_parts(read, tmp_path, root):
    root = root.format(tmp_path)
    for part, (ids, x) in {"kind=p/0": ("ca", [3, 1]), "kind=q/0": ("b", [2.5])}.items():
        with fsspec.open(f"{root}/{part}.parquet", "wb", expand=False).open() as file:
            pq.write_table(pa.table({"id": list(ids), "x": x}), file)
    fsspec.open(f"{root}/_SUCCESS", "wb", expand=False).open().close()
    features = read(nodes=root).features
    assert features == {
        "x": [1, 2.5, 3],
        "kind=p": [1, 0, 1],
        "kind=q": [0, 1, 0],
        "kind (other)": [0, 0, 0],
    }
    assert read(nodes=f"{root}/kind=q/0.parquet").features == {"x": [2.5]}


def test_parts_must_agree_and_be_whole(read, tmp_path):
    pq.write_table(pa.table({"id": ["a"], "x": [1]}), tmp_path / "n1.parquet")
    pq.write_table(pa.table({"id": ["b"]}), tmp_path / "n2.parquet")
    with pytest.raises(InputError, match="only one of them has 'x'"):
        read(nodes=str(tmp_path / "n*.parquet"))
    (tmp_path / "n2.parquet").write_bytes((tmp_path / "n1.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"n2\.parquet is cut short"):
        read(nodes=str(tmp_path / "n*.parquet"))


def test_a_fingerprint_changes_with_its_own_part(tmp_path):
    files = {"edges": "source,target\na,b\n", "nodes": NODES, "labels": "id,label,y\na,1,2\n"}

    def prints(changes=(), **options):
        for role, text in (files | dict(changes)).items():
            (tmp_path / role).write_text(text)
        source = TableSource(
            TableSpecs.of_tables(*(tmp_path / role for role in files), TableOptions(**options))
        )
        return {part: source.fingerprint(part) for part in ("edges", "features", "labels")}

    def changed(*changes, **options):
        before, after = prints(), prints(changes, **options)
        return [part for part in before if before[part] != after[part]]

    assert changed() == []
    assert changed(("labels", "id,label\nb,1\n")) == changed(label_column="y") == ["labels"]
    assert changed(("edges", "source,target\na,c\n")) == ["edges"]
    assert changed(exclude=("age",)) == ["features", "labels"]  # It may name a split column.
    assert changed(label_column="age") == ["features", "labels"]
    assert changed(("nodes", NODES + "d,4\n")) == ["edges", "features", "labels"]


def test_a_table_in_memory_is_fingerprinted_by_its_cells():
    def of(target):
        edges = pd.DataFrame({"source": ["a"], "target": [target]})
        return TableSource(TableSpecs.of_tables(edges, None, None, TableOptions())).fingerprint(
            "edges"
        )

    assert of("b") == of("b") != of("c")


@pytest.mark.parametrize(
    ("suffix", "listed"), [("csv", False), ("csv.gz", True), ("parquet", True)]
)
def test_a_plan_estimates_large_tables_from_their_first_rows(tmp_path, monkeypatch, suffix, listed):
    random, count = np.random.default_rng(0), 60_000
    edges = pd.DataFrame(random.integers(count, size=(10 * count, 2)), columns=["source", "target"])
    nodes = pd.DataFrame({"id": random.permutation(count), "label": random.integers(3, size=count)})
    nodes[["x", "y"]] = random.normal(size=(count, 2))
    edges.loc[len(edges)] = [count + 1, 0]  # a fault that reading every row would find
    for name, table in (("edges", edges), ("nodes", nodes)):
        save = table.to_parquet if suffix == "parquet" else table.to_csv
        packing = {"compression": {"method": "gzip", "compresslevel": 1}} if "gz" in suffix else {}
        save(tmp_path / f"{name}.{suffix}", index=False, **packing)
    monkeypatch.setattr("satg_scale.data.readers.tables.files.input_table.HEAD_BYTES", 2**18)
    given = {"nodes": tmp_path / f"nodes.{suffix}"} if listed else {}
    plan = satg_scale.plan(edges=tmp_path / f"edges.{suffix}", **given)
    assert "Only the first rows" in "".join(plan["notes"]) and not plan["warnings"]
    assert plan["graph"]["nodes"] == pytest.approx(count, rel=0.15)
    assert plan["graph"]["edges"] == pytest.approx(len(edges), rel=0.15)
    assert plan["graph"]["features"] == 2 * listed
    assert sum(each["train"] for each in plan["classes"]) == pytest.approx(
        0.6 * count * listed, rel=0.15
    )
