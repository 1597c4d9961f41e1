"""The labels and splits of the user's tables, and columns that give the label away."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from satg_scale.data.base import NONE, TEST, TRAIN, VALID
from satg_scale.data.readers.tables.nodes.standalone import read_split_table
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

NODES = "id,x,label\na,1,old\nb,2,old\nc,3,old\nd,4,old\n"


def test_a_label_table_is_joined_by_id_and_blank_is_unlabelled(read):
    graph = read(nodes=NODES, labels="label,id\n=1+1,d\n,c\n<script>,a\n=1+1,d\n")
    assert graph.labels == ["<script>", None, None, "=1+1"]
    assert (graph.classes, graph.metadata.features) == (["<script>", "=1+1"], ["x"])


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        (["10", "2", "NA", "2.0"], [10, 2, None, 2]),
        ([1.0, 5.0, np.nan, None], [1, 5, None, None]),
        ([True, False, None, True], [True, False, None, True]),
        (["01", "1", "n/a", "unknown"], ["01", "1", None, None]),
    ],
)
def test_classes_come_back_as_given(read, given, labels):
    graph = read(nodes=pa.table({"id": range(4), "label": given}), missing_value=("unknown",))
    assert repr(graph.labels) == repr(labels)
    assert graph.classes == sorted(set(labels) - {None})


def test_doubtful_classes_are_asked_about_together(read):
    nodes = "id,label\na,NA\nb,EU\nc,eu\nd,\u00e9\ne,e\u0301.\nf,\u00e9\n"
    with pytest.raises(InputError, match=r"(?s)--keep-class=EU.*--missing-value=NA"):
        read(nodes=nodes)
    graph = read(nodes=nodes, keep_class=("NA", "EU"))
    assert graph.labels == ["NA", "EU", "eu", *["\u00e9"] * 3]


def test_a_label_for_an_unknown_id_follows_the_option(read):
    tables = {"edges": "1 2\n", "labels": "id,label\n1,x\n3,y\n"}
    with pytest.raises(InputError, match=r"labels\.csv .* 1, such as '3'"):
        read(**tables)
    assert read(**tables, unknown_ids="drop").labels == ["x", None]
    assert read(**tables, unknown_ids="add").labels == ["x", None, "y"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"labels": "id,label\na,x\na,y\n"}, "two labels: 1, such as 'a'"),
        ({"labels": "id,fraud\na,1\n"}, "no column 'label'.*--label-column"),
        ({"labels": pa.table({"id": ["a"], "label": [{"x": 1}]})}, "one class for each node"),
        ({"nodes": pa.table({"id": range(10_001), "label": range(10_001)})}, "10,000 classes"),
        ({"split_column": "x"}, "split column holds '1'"),
    ],
)
def test_bad_labels_are_refused(read, tables, message):
    with pytest.raises(InputError, match=message):
        read(**{"nodes": NODES} | tables)


def test_a_split_column_is_followed_and_is_never_a_feature(read):
    nodes = "id,split\nd,Test\nc,\nb,val\na,train\n"
    named, unnamed = read(nodes=nodes, split_column="split"), read(nodes=nodes)
    assert named.splits.tolist() == unnamed.splits.tolist() == [[TRAIN], [VALID], [NONE], [TEST]]
    assert named.metadata.features == unnamed.metadata.features == []


def test_a_split_table(tmp_path):
    path = tmp_path / "split.csv"
    path.write_text("split;id\ntest;007\n;8\ntrain;7\n")
    ids, codes = read_split_table(str(path), TableOptions())
    assert (ids.to_pylist(), codes.tolist()) == (["7", "8", "007"], [TRAIN, NONE, TEST])
    assert codes.dtype == np.int8
    path.write_text("id,split\n7,train\n7,test\n")
    with pytest.raises(InputError, match="more than one row: 1, such as '7'"):
        read_split_table(str(path), TableOptions())


def test_only_the_columns_that_give_a_rare_label_away_are_named(read):
    random = np.random.default_rng(0)
    label = np.arange(2000) < 20  # in id order, which must not count against a constant column
    nodes = pd.DataFrame(
        {
            "id": range(2000),
            "label": label,
            "constant": 1,
            "hint": random.normal(2 * label),
            "refund": random.random(2000) + label,
            "status": np.where(label, "closed", random.choice(["new", "open"], 2000)),
            "reported": np.where(label, 1.0, np.nan),
        }
    )
    with pytest.raises(InputError, match=r"(?s)3 things.*'refund'.*'status'.*'reported'"):
        read(nodes=nodes)


IDS = "id\na\nb\nc\nd\n"
SETS = [[1, 1, 0], [0, 0, 1], [0, 1, 0], [np.nan] * 3]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (pa.table({"id": [*"abcd"], "label": [["y", "x"], ["z"], ["y"], None]}), {}),
        ("id,label\na,\"['x', 'y']\"\nb,['z']\nc,['y']\nd,\n", {}),
        ("id,label\na,x|y\nb,z\nc,y\nd,\n", {"task": "multilabel"}),
        ('id,label\na,"x, y"\nb,z\nc,y\n', {"task": "multilabel"}),
        ("id,label\na,x\nb,z\na,y\nc,y\n", {"task": "multilabel"}),
        ("id,x,y,z\na,1,yes,0\nb,0,no,1\nc,0,yes,0\nd,,,\n", {"label_column": "x,y,z"}),
    ],
)
def test_every_spelling_of_several_labels_gives_one_matrix(read, labels, options):
    found = read(nodes=IDS, labels=labels, **options)
    assert found.classes == ["x", "y", "z"]
    np.testing.assert_array_equal(found.values, SETS)


def test_lists_of_zeros_and_ones_are_a_matrix_and_an_empty_list_is_labelled(read):
    rows = [[1, 1, 0], [0, 0, 1], [0, 1, 0], [None] * 3]
    np.testing.assert_array_equal(
        read(nodes=pa.table({"id": [*"abcd"], "label": rows})).values, SETS
    )
    found = read(nodes=pa.table({"id": [*"ab"], "label": [[10, 9], []]}))
    assert (found.classes, found.values.tolist()) == ([9, 10], [[1, 1], [0, 0]])


def column(values):
    return "id;label\n" + "".join(f"{i};{value}\n" for i, value in enumerate(values))


def test_fractions_are_numbers_and_whole_numbers_are_classes_unless_told(read):
    halves = np.arange(-20, 20) + 0.5
    for cells in (halves, [str(value).replace(".", ",") for value in halves]):
        found = read(nodes=column(cells))
        assert found.values[:, 0].tolist() == halves.tolist() and "--task regress" in found.notes
    assert len(read(nodes=column(halves), task="classify").classes) == 40
    assert read(nodes=column(["1", "2.0"])).classes == [1, 2]
    assert "--task regress" in "".join(read(nodes=column(range(91))).metadata.for_training)
    assert not read(nodes=column(range(91)), task="classify").metadata.for_training
    np.testing.assert_array_equal(
        read(nodes=column([-1, "", 3]), task="regress").values, [[-1], [np.nan], [3]]
    )


def test_a_cell_that_is_no_number_is_named(read):
    with pytest.raises(InputError, match="'many' in the label column 'label', at id '40'"):
        read(nodes=column([*np.arange(40) + 0.5, "many"]))
