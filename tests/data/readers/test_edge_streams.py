"""The edges of an uncompressed .npz come as several streams, which together are the whole."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from fsspec.implementations.local import LocalFileOpener
from stores import contents, manifests

import satg_scale
from satg_scale import InputError
from satg_scale.data.readers import archive, arrays, npz
from satg_scale.datasets.locate import locate

NODES, COUNT = 700, 40_000
EDGES = np.random.default_rng(0).integers(10, NODES - 10, size=(2, COUNT))
MATRIX = sp.coo_array((np.arange(COUNT) % 9, tuple(EDGES)), (NODES, NODES))


def ogb_folder(path, save=np.savez):
    (raw := path.with_suffix("") / "raw").mkdir(parents=True)
    save(raw / "data.npz", edge_index=EDGES, num_nodes_list=[NODES], num_edges_list=[COUNT])
    np.savez(raw / "node-label.npz", node_label=np.zeros((NODES, 1)))
    return raw.parent


LAYOUTS = {
    "two rows": lambda path: np.savez(path, edge_index=EDGES),
    "two rows, by columns": lambda path: np.savez(path, edge_index=np.asfortranarray(EDGES)),
    "two columns": lambda path: np.savez(path, edges=EDGES.T.astype(np.int32, order="C")),
    "two columns, by columns": lambda path: np.savez(path, edges=EDGES.T),
    "coo": lambda path: sp.save_npz(path, MATRIX, compressed=False),
    "csr": lambda path: sp.save_npz(path, MATRIX.tocsr(), compressed=False),
    "ogb": ogb_folder,
}


@pytest.fixture(autouse=True)
def short_streams(monkeypatch):
    monkeypatch.setattr(archive, "_STREAM_EDGES", COUNT // 7 + 1)
    monkeypatch.setattr(npz, "_STEP", 256)


def opened(write, folder):
    path = write(folder / "graph.npz") or folder / "graph.npz"
    return locate(str(path)).open(folder, 2**30)


def joined(streams):
    return np.hstack([np.stack(ends) for stream in streams for ends in stream()])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_streams_together_give_every_edge_once(tmp_path, layout):
    reader = opened(LAYOUTS[layout], tmp_path)
    streams = pickle.loads(pickle.dumps([*reader.checks, *reader.edge_streams]))
    assert len(streams) == 1 + 7
    expected = {"coo": EDGES[:, MATRIX.data != 0], "csr": MATRIX.tocsr().nonzero()}
    np.testing.assert_array_equal(joined(streams), expected.get(layout, EDGES))
    np.testing.assert_array_equal(joined([reader.edges]), joined(streams))


def test_a_stream_reads_little_but_its_own_part(tmp_path, monkeypatch):
    def read(file, *size):
        sizes.append(len(data := file.f.read(*size)))
        return data

    last, sizes = opened(LAYOUTS["two rows"], tmp_path).edge_streams[-1], []
    monkeypatch.setattr(LocalFileOpener, "read", read)
    assert joined([last]).nbytes <= sum(sizes) < EDGES.nbytes / 5


def test_compressed_edges_stay_one_stream(tmp_path):
    reader = opened(lambda path: ogb_folder(path, np.savez_compressed), tmp_path)
    (stream,) = reader.edge_streams
    np.testing.assert_array_equal(joined([stream]), EDGES)


def test_a_flipped_bit_that_leaves_a_plausible_edge_is_still_found(tmp_path):
    reader = opened(LAYOUTS["two rows"], tmp_path)
    data = bytearray((tmp_path / "graph.npz").read_bytes())
    data[data.index(EDGES[0, 20_000:20_010].tobytes())] ^= 1
    (tmp_path / "graph.npz").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        joined([*reader.checks, *reader.edge_streams])


@pytest.mark.parametrize("fault", ["indices", "data", "indptr", "order"])
def test_a_matrix_whose_arrays_disagree_is_refused(tmp_path, fault):
    matrix = MATRIX.tocsr()
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    if fault == "order":
        arrays["indptr"][256] = 0
    elif fault == "indptr":
        arrays["indptr"] = np.minimum(matrix.indptr, matrix.nnz - 5)
    else:
        arrays[fault] = arrays[fault][:-5]
    reader = opened(
        lambda path: np.savez(path, format="csr", shape=matrix.shape, **arrays), tmp_path
    )
    with pytest.raises(InputError, match="damaged"):
        joined([*reader.checks, *reader.edge_streams])


def test_the_stored_graph_is_the_same_from_several_streams(tmp_path):
    for name, save in (("several", np.savez), ("one", np.savez_compressed)):
        save(path := tmp_path / f"{name}.npz", edge_index=EDGES)
        satg_scale.precompute(path, tmp_path / name, hops=1, pe_rounds=0, walk_hops=0)
    assert contents(tmp_path / "several") == contents(tmp_path / "one")


def test_a_stopped_run_starts_its_edges_again_if_they_are_divided_otherwise(tmp_path, monkeypatch):
    np.savez(path := tmp_path / "graph.npz", edge_index=EDGES)
    brief = {"hops": 1, "pe_rounds": 0, "walk_hops": 0}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(archive, "_STREAM_EDGES", COUNT // 2)
        patch.setattr("satg_scale.graph.ingest.merge_edges", lambda *_: 1 / 0)
        satg_scale.precompute(path, tmp_path / "stopped", **brief)
    found, expected = (
        satg_scale.precompute(path, tmp_path / n, **brief) for n in ("stopped", "new")
    )
    assert found.description == expected.description


def test_features_are_read_by_ranges_of_rows_and_a_flipped_bit_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_LEAST_DIVIDED_VALUES", 1)
    features = np.random.default_rng(0).normal(size=(NODES, 5)) + np.array([1e9, 0, 0, 0, 0])
    brief = {"hops": 1, "pe_dim": 0, "walk_hops": 0}
    for name, save in (("one", np.savez_compressed), ("several", np.savez)):
        save(path := tmp_path / f"{name}.npz", edge_index=EDGES, node_features=features)
        stages = satg_scale.precompute(path, tmp_path / name, **brief) and manifests(
            tmp_path / name
        )
        tasks = stages[tmp_path / name / "features.zarr"]["cost"]["hosts"]["driver"]["tasks"]
        assert (tasks > 2) == (name == "several")
    assert contents(tmp_path / "several") == contents(tmp_path / "one")

    data = bytearray(path.read_bytes())
    data[data.index(features[600].tobytes()) + 8] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        satg_scale.precompute(path, tmp_path / "damaged", **brief)
