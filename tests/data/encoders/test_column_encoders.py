"""Column types, their encoders, and reusing those on a later table."""

import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from satg_scale.data.encoders.row_sorter import RowSorter
from satg_scale.datasets import payments
from satg_scale.errors import InputError


def column(*cells):
    return "id;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


def typed(values):
    return pa.table({"id": range(len(values)), "x": values})


def test_well_behaved_numbers_pass_through_a_shuffled_csv_unchanged(read):
    random = np.random.default_rng(0)
    matrix = np.hstack([random.normal(size=(300, 20)), random.random((300, 20)) < 0.02])
    matrix = matrix.astype(np.float32)
    frame = pd.DataFrame(matrix).rename_axis("id").sample(frac=1, random_state=0)
    np.testing.assert_array_equal(read(nodes=frame.to_csv()).matrix, matrix, strict=True)


def test_a_heavy_tail_is_compressed_and_keeps_its_zeros_and_signs(read):
    values = [0, -4, 2, 3, 1e9]
    graph = read(nodes=column(*values))
    np.testing.assert_allclose(graph.features["x"], np.arcsinh(np.array(values) / 2), rtol=1e-6)
    assert "heavy tail" in graph.notes


@pytest.mark.parametrize("cell", ["", "n/a", "NA", "#DIV/0!", "-", "inf", "-999.0"])
def test_a_stray_missing_value_leaves_a_number_column_a_number(read, cell):
    graph = read(nodes=column(1, cell, 5, 7), missing_value=("-999",))
    assert graph.features == {"x": [1, 5, 5, 7], "x (missing)": [0, 1, 0, 0]}
    assert "1 missing" in graph.notes


@pytest.mark.parametrize(
    ("nodes", "options", "values"),
    [
        (column("1,5", "1.234,5", "-200"), {"decimal": "comma"}, [1.5, 1234.5, -200]),
        (column("1,234.5", "1,000", "0.5"), {"decimal": "point"}, [1234.5, 1000, 0.5]),
        (column("Yes", "no", "TRUE"), {}, [1, 0, 1]),
        (column("01", "02"), {"column_type": ("X=number",)}, [1, 2]),
        (column("2024-03-01", "2024-03-03", "2024-03-04T14:00+02:00"), {}, [-2, 0, 1.5]),
        (column("01/02/2024", "03/02/2024"), {"date_format": "%d/%m/%Y"}, [0, 2]),
        (column("20240229", "20240301"), {"date_format": "%Y%m%d"}, [0, 1]),
        (typed([True, False]), {}, [1, 0]),
        (typed([Decimal("1.50"), Decimal("2.25")]), {"decimal": "comma"}, [1.5, 2.25]),
        (typed([date(2024, 1, 1), date(2024, 1, 9)]), {}, [0, 8]),
        (
            typed([datetime(2024, 1, d, tzinfo=timezone(timedelta(hours=2))) for d in (1, 2)]),
            {},
            [0, 1],
        ),
        (typed([timedelta(minutes=1), timedelta(minutes=2)]), {}, [60, 120]),
    ],
    ids=range(12),
)
def test_columns_that_become_one_number(read, nodes, options, values):
    assert read(nodes=nodes, **options).features == {"x": pytest.approx(values, abs=0.005)}


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (column(1, "twelve", 3), {}, r"nodes\.csv: 'twelve' in column 'x', at id '1'"),
        (column("1,500", "2,250"), {}, r"'1,500'.*--decimal comma"),
        (column("$5", "$7"), {}, r"'\$5'.*not a bare number"),
        (column("1,5", "0.125"), {"decimal": "comma"}, "'0.125'.*decimal comma"),
        (column("01/02/2024", "03/02/2024"), {}, r"'01/02/2024'.*--date-format"),
        (column("1 Feb 2024", "Mar 3, 2024"), {}, "--date-format"),
        (column("01/02/24"), {"date_format": "%d/%m/%Y"}, "'01/02/24'"),
        (column("01/02/24"), {"date_format": "%Q"}, "not a strptime pattern"),
        (column("2024-02-30"), {}, "'2024-02-30'"),
        (typed([[1.0, 2.0], [3.0]]), {}, "at id '1', is not a list of 2 numbers"),
        (typed([["red"], ["blue"]]), {"column_type": ("x=list",)}, "not a list of numbers"),
        (typed([{"a": 1}]), {}, "is of type struct.*--exclude"),
        (typed([[0.0] * 70_000]), {}, "limit is 65,536"),
        (column(1), {"column_type": ("x=float",)}, "NAME=TYPE"),
        (column(1), {"exclude": ("y",)}, "no column 'y'.*--exclude"),
    ],
    ids=range(15),
)
def test_a_cell_is_never_silently_misread(read, nodes, options, message):
    with pytest.raises(InputError, match=message):
        read(nodes=nodes, **options)


@pytest.mark.parametrize(
    ("nodes", "options", "values"),
    [
        (column("01234", "90210"), {}, ["01234", "90210"]),
        (column("NA", "EU"), {}, ["EU", "NA"]),
        (typed([5, 7]), {"column_type": ("x=category",)}, ["5", "7"]),
        (pd.DataFrame({"id": [0, 1], "x": pd.Categorical([5, 7])}), {}, ["5", "7"]),
    ],
    ids=range(4),
)
def test_columns_that_are_categories(read, nodes, options, values):
    assert read(nodes=nodes, **options).metadata.encoders[0]["values"] == values


@pytest.mark.parametrize(
    "nodes",
    [
        typed([[1.0, 2e6], None, [3.0, None]]),
        typed(pa.array([[1, 2e6], None, [3, np.nan]], pa.list_(pa.float32(), 2))),
        column("[1.  2e6]", "", '"[3, nan]"'),
    ],
    ids=range(3),
)
def test_a_list_passes_through(read, nodes):
    assert read(nodes=nodes).matrix.tolist() == [[1, 2e6, 0], [0, 0, 1], [3, 0, 1]]


def test_many_distinct_strings_have_bounded_width(read):
    serials = np.arange(10**5)
    serials[:3] = 5
    graph = read(
        nodes=typed(pa.compute.binary_join_element_wise("s", pa.array(serials).cast("string"), ""))
    )
    assert graph.metadata.features == ["x=s5", "x (other)"]
    assert graph.ids == list(range(10**5))
    assert np.flatnonzero(graph.matrix[:, 0]).tolist() == [0, 1, 2, 5]
    assert graph.matrix[:, 1].sum() == 10**5 - 4
    assert "nearly all distinct" in graph.notes


def test_encoders_depend_on_neither_row_order_nor_parts_nor_memory(read, tmp_path):
    random = np.random.default_rng(0)
    size = 5000
    table = pa.table(
        {
            "id": random.permutation(size),
            "amount": pa.array(random.lognormal(0, 3, size), mask=random.random(size) < 0.1),
            "shop": [f"s{i % 250}" for i in range(size)],  # all tied for commonest
        }
    )
    (tmp_path / "parts").mkdir()
    for part, rows in enumerate(np.array_split(random.permutation(size), 3)):
        pq.write_table(table.take(rows), tmp_path / "parts" / f"{part}.parquet")
    whole, parts = read(nodes=table, memory=2**31), read(nodes=tmp_path / "parts", memory=2**27)
    assert json.dumps(whole.metadata.encoders) == json.dumps(parts.metadata.encoders)
    assert whole.matrix.shape == (size, 2 + 101)
    np.testing.assert_array_equal(whole.matrix, parts.matrix)


def test_saved_encoders_keep_their_meaning(read):
    """This JSON is in users' models. Its result must never change."""
    saved = json.loads("""[
        {"column": "sum", "type": "number", "missing_flag": true,
         "fill": 6.0, "centre": 0.0, "asinh_scale": 2.0},
        {"column": "day", "type": "date", "missing_flag": false,
         "fill": 12.0, "centre": 10.0, "asinh_scale": null},
        {"column": "town", "type": "category", "missing_flag": false,
         "values": ["Bonn", "Graz"], "other_share": 0.0},
        {"column": "pair", "type": "list", "missing_flag": false, "length": 2}]""")
    later = "label;Town;pair;extra;day;id;sum\n?;Graz;[1,2];0;1970-01-01;a;\n;Linz;;0;;b;\n"
    graph = read(nodes=later, encoders=saved, label_column="gone", split_column="gone too")
    filled = np.arcsinh(3)
    expected = [[filled, 1, -10, 0, 1, 0, 1, 2], [filled, 1, 2, 0, 0, 1, 0, 0]]
    np.testing.assert_allclose(graph.matrix, expected, rtol=1e-6)
    assert (graph.metadata.encoders, graph.labels) == (saved, [None, None])
    assert "unseen category, encoded as 'other': 1, such as 'Linz'" in graph.warnings
    assert "no value at all: 'sum'" in graph.warnings
    assert "not used: 'label', 'extra'" in graph.notes
    with pytest.raises(InputError, match=r"lacks columns .*: 'day', 'pair'"):
        read(nodes="id,sum,town\na,1,Bonn\n", encoders=saved)
    with pytest.raises(InputError, match="--nodes"):
        read(encoders=saved)


def test_an_all_null_column_suits_any_saved_type(read):
    first = {"id": [0], "n": [2.0], "b": [True], "d": [date(2024, 1, 1)], "c": ["x"], "l": [[1.0]]}
    saved = read(nodes=pa.table(first)).metadata.encoders
    for blank in (None, np.nan):
        later = pa.table({name: [blank] for name in first} | {"id": [0]})
        assert read(nodes=later, encoders=saved).matrix.tolist() == [[2, 1, 0, 0, 0, 0]]


def test_rows_written_in_any_order_come_back_in_order(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(1003, 3)).astype(np.float32)
    matrix = RowSorter(tmp_path / "matrix", 3, block_bytes=1000)
    batches = np.array_split(random.permutation(1003), 100)
    matrix.write(((rows, values[rows]) for rows in batches), 1003)
    np.testing.assert_array_equal(np.concatenate(list(matrix.read())), values)


def one_column(cells):
    return "id,amount\n" + "".join(f"n{i:03},{cell}\n" for i, cell in enumerate(cells))


def test_one_leading_zero_does_not_make_codes_of_amounts(read):
    assert read(nodes=one_column(["05", *range(1, 300)])).features["amount"][:2] == [5, 1]


@pytest.mark.parametrize(
    "cells", [[f"{i:03}" for i in range(60)], [f"{i}.5" for i in range(40)] + ["unknown"] * 60]
)
def test_a_category_of_many_numbers_is_refused_until_its_type_is_given(read, cells):
    with pytest.raises(InputError, match="'amount' holds many numbers"):
        read(nodes=one_column(cells))
    assert "category" in read(nodes=one_column(cells), column_type=("amount=category",)).notes


def test_week_two_is_read_with_the_encoders_of_week_one(read, tmp_path):
    payments.generate(str(tmp_path), nodes=10_000)
    names = "payments.csv", "accounts.csv", "labels.csv"
    first = read(*(tmp_path / "week1" / name for name in names))
    second = read(
        *(tmp_path / "week2" / name for name in names[:2]), encoders=first.metadata.encoders
    )
    assert (len(first.ids), len(second.ids)) == (10_000, 11_000)
    assert "edge columns not used: 'amount', 'date'" in first.notes
    assert {e["type"] for e in first.metadata.encoders} == {"date", "category", "boolean", "number"}
    assert first.labels.count(None) == pytest.approx(9_500, abs=1)
    assert first.labels.count("fraud") == pytest.approx(10, abs=1)
    assert "'partner'" in second.warnings
    known = pd.DataFrame(second.matrix, second.ids).loc[first.ids]
    assert (known.to_numpy() == first.matrix).all()
