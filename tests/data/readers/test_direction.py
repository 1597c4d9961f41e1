"""Every source that stores a direction gives it, and no other invents one."""

import numpy as np
import pytest
import torch
from scipy import io, sparse
from source_helpers import ADJACENCY, PATH, G, changed, fingerprints, read, write_ogb
from torch_geometric.data import Data

from satg_scale.data.readers import ogb
from satg_scale.datasets.choose import GraphArguments
from satg_scale.settings import Settings

ARROWS = set(zip(*G.edges.tolist(), strict=True))
DENSE = torch.tensor(ADJACENCY.toarray())


def arrows(source, **settings):
    return {row[:2] for row in read(source, directed=True, **settings).records}


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy(tmp_path, layout, tiny_batches):
    sparse.save_npz(tmp_path / "g.npz", ADJACENCY.asformat(layout))
    assert arrows(tmp_path / "g.npz") == arrows(ADJACENCY.asformat(layout)) == ARROWS


@pytest.mark.parametrize("order", "CF")
def test_edge_arrays(tmp_path, order, tiny_batches):
    for edges in (G.edges, G.edges.T):
        np.savez(tmp_path / "g.npz", edges=np.asarray(edges, order=order))
        assert arrows(tmp_path / "g.npz") == ARROWS


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_torch_and_pyg(layout):
    matrix, turned = (each.to_sparse(layout=layout) for each in (DENSE, DENSE.T.contiguous()))
    assert arrows(matrix) == arrows(Data(adj=matrix)) == arrows(Data(adj_t=turned)) == ARROWS


def test_a_transpose_is_another_input():
    plain, turned = DENSE.to_sparse(), Data(adj_t=DENSE.to_sparse())
    assert changed(fingerprints(plain), fingerprints(turned)) == {"edges"}


def test_a_published_undirected_graph_counts_both_ways(tmp_path, monkeypatch):
    folder = write_ogb(tmp_path, G)
    assert fingerprints(folder, directed=True) == (before := fingerprints(folder))
    monkeypatch.setitem(ogb._PUBLISHED, (G.nodes, G.edges.shape[1], "time"), "ogbn-products")
    assert arrows(folder) == ARROWS | {pair[::-1] for pair in ARROWS}
    assert (fingerprints(folder), read(folder).metadata.edge_rows) == (before, G.edges.shape[1])
    assert changed(before, fingerprints(folder, directed=True)) == {"edges"}


def test_matrix_market(tmp_path):
    def found(directed):
        source = GraphArguments(edges=tmp_path / "g.mtx").choose(Settings.of(directed=directed))
        batches = source.open(tmp_path / "scratch", 2**28).edges()
        edges = sorted(pair for ends in batches for pair in zip(*ends, strict=True))
        return edges, source.fingerprint("edges")

    path = sparse.coo_array((np.ones(3), tuple(PATH)), (4, 4))
    io.mmwrite(tmp_path / "g.mtx", path)
    assert found(True) == found(False) and found(True)[0] == [(0, 1), (1, 2), (2, 3)]
    io.mmwrite(tmp_path / "g.mtx", path + path.T, symmetry="symmetric")
    (once, before), (twice, after) = found(False), found(True)
    assert once == [(1, 0), (2, 1), (3, 2)] and before != after
    assert twice == sorted(once + [pair[::-1] for pair in once])
