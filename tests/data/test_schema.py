"""One schema for every reader: what is saved, and how another graph is read by it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import torch
from source_helpers import chosen, read
from typed_helpers import hetero_data, library, tables

from satg_scale.data.base import Schema
from satg_scale.datasets.choose import GraphArguments
from satg_scale.errors import InputError
from satg_scale.graph.links import Links
from satg_scale.settings import Settings
from satg_scale.store.migrations.metadata import upgrade_metadata

PAYMENTS = pd.DataFrame(
    {"source": [1, 2, 3], "target": [2, 3, 1], "fee": [1.0, 5, 2], "sum": [70.0, 10, 40]}
)


def read_payments(saved=None, **options):
    """Return the schema and the packed edges."""
    source = GraphArguments(edges=PAYMENTS).choose(Settings.of(**options), saved)
    with TemporaryDirectory() as scratch:
        streams = source.open(Path(scratch), 2**28)
        records = np.vstack([words for stream in streams.record_streams for words in stream()])
    return Schema([], streams.metadata.edge_schema), sorted(records.tolist())


def test_arrays_and_tables_of_one_graph_get_the_same_edge_schema():
    of_arrays = read(hetero_data(library())).metadata.edge_schema
    of_tables = read(tables(library())).metadata.edge_schema
    assert of_arrays | {"tables": None} == of_tables | {"tables": None}
    assert of_arrays["tables"]["(author, writes, paper)"] == of_tables["tables"]["writes"]


@pytest.mark.parametrize(("link_type", "ends"), [(None, "author paper"), ("about", "paper topic")])
def test_the_links_of_a_hetero_data_are_named_by_their_relation(link_type, ends):
    metadata = read(hetero_data(library())).metadata
    assert Links.of(metadata, Settings.of(link_type=link_type)).types == tuple(ends.split())


@pytest.mark.parametrize("named", [["sum", "fee"], ["sum"], []])
def test_saved_edge_columns_are_found_by_name_whatever_the_options_list(named):
    saved, records = read_payments(edge_column=["fee", "sum"])
    assert read_payments(saved, edge_column=named)[1] == records


def test_another_weight_column_than_the_saved_one_is_refused():
    saved, _ = read_payments(weight_column="fee")
    with pytest.raises(InputError, match="without 'weight_column' 'sum'"):
        read_payments(saved, weight_column="sum")


def test_a_typed_graph_of_arrays_keeps_the_meaning_of_format_4():
    """This JSON is in users' models."""
    stored = json.loads("""{"encoders": null, "labelled_type": "paper", "scheme": {
        "types": [{"name": "writes", "source": "author", "target": "paper"},
                  {"name": "cites", "source": "paper", "target": "paper"},
                  {"name": "about", "source": "paper", "target": "topic"}],
        "columns": [], "centres": [], "weighted": false, "clock": null, "windows": [],
        "delay": null, "labels": {}, "tables": {
            "'author'": {"width": 0, "origin": null},
            "'paper'": {"width": 3, "origin": null},
            "'topic'": {"width": 1, "origin": [1700000003.0]},
            "(author, writes, paper)": {"place": 0},
            "(paper, about, topic)": {"place": 2},
            "(paper, cites, paper)": {"place": 1}}}}""")
    data = hetero_data(library())
    data["topic"].x = 1.7e9 + torch.arange(6, dtype=torch.float64)
    saved, today = Schema(**upgrade_metadata(stored)), read(data)
    assert saved.encoders == today.metadata.encoders
    for key in ("types", "tables"):
        assert saved.edge_schema[key] == today.metadata.edge_schema[key]
    found = read(data, saved=saved)
    assert found.records == today.records
    assert found.features[65:, 3].tolist() == [-3, -2, -1, 0, 1, 2]


def test_a_dense_matrix_of_float32_is_streamed_without_a_copy(tmp_path):
    features = np.ones((4, 3), np.float32)
    streams = chosen(np.array([[0], [1]]), features=features).open(tmp_path, 0)
    assert np.shares_memory(next(streams.features()), features)
