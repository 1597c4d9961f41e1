"""Which task a label column is read for, and the spellings of numbers and of several labels."""

import numpy as np
import pyarrow as pa
import pytest

from satg_scale import InputError

NODES = "id\na\nb\nc\nd\n"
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
    found = read(nodes=NODES, labels=labels, **options)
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
    assert "pass --task regress" in read(nodes=column(range(91))).warnings
    assert not read(nodes=column(range(91)), task="classify").warnings
    np.testing.assert_array_equal(
        read(nodes=column([-1, "", 3]), task="regress").values, [[-1], [np.nan], [3]]
    )
    assert "pass --task multilabel" in read(nodes=column(["a|b", "a|c", "a"])).warnings


def test_a_cell_that_is_no_number_is_named(read):
    with pytest.raises(InputError, match="'many' in the label column 'label', at id '40'"):
        read(nodes=column([*np.arange(40) + 0.5, "many"]))
