"""An .npz under the names that people give its arrays, and how often it is hashed."""

import numpy as np
import pytest
from source_helpers import STAGE_TITLES, random_graph, read

from satg_scale.data import fingerprints
from satg_scale.datasets.locate import locate
from satg_scale.report.terminal import Terminal

GRAPH = random_graph()


@pytest.mark.parametrize(
    "names",
    [
        "edges features target train_mask val_mask test_mask",
        "edge_index x y train_mask valid_mask test_mask",
        "edge_list node_feat node_label train_mask val_mask test_mask",
    ],
)
@pytest.mark.parametrize("mask", [lambda m: m, lambda m: np.c_[m, m], lambda m: np.stack([m, m])])
def test_usual_names_are_read(tmp_path, names, mask):
    masks = [mask(GRAPH.split == code) for code in (1, 2, 3)]
    arrays = GRAPH.edges, GRAPH.features, GRAPH.labels, *masks
    np.savez(tmp_path / "g.npz", **dict(zip(names.split(), arrays, strict=True)))
    found = read(tmp_path / "g.npz")
    np.testing.assert_array_equal(found.edges, GRAPH.edges)
    np.testing.assert_array_equal(found.features, GRAPH.features)
    np.testing.assert_array_equal(found.splits[:, -1], GRAPH.split)
    assert found.labels == GRAPH.labels.tolist() and not found.metadata.warnings


def test_every_unused_array_is_named_and_the_advice_works(tmp_path):
    others = {"attrs": GRAPH.features, "x": GRAPH.labels, "y": np.array([{}]), "idx_map": [1]}
    np.savez(tmp_path / "g.npz", edges=GRAPH.edges, labels=GRAPH.labels, **others)
    (warning,) = read(tmp_path / "g.npz").metadata.warnings
    assert "not used: attrs, x, y, idx_map." in warning and "x (a matrix)" in warning
    np.savez(tmp_path / "g.npz", edges=GRAPH.edges, labels=GRAPH.labels, x=GRAPH.features)
    assert (
        len((metadata := read(tmp_path / "g.npz").metadata).features) == 5 and not metadata.warnings
    )


def test_a_file_is_hashed_once_for_all_parts_with_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fingerprints, "_LARGE", 1)
    np.savez(tmp_path / "g.npz", edges=GRAPH.edges, node_features=GRAPH.features)
    source = locate(tmp_path / "g.npz")
    for _ in range(2):
        with fingerprints.hashing({}, Terminal()):
            assert all(map(source.fingerprint, STAGE_TITLES))
        assert capsys.readouterr().err.count("checking g.npz") == 1
