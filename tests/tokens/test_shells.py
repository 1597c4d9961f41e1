import numpy as np
import pytest
import zarr
from graphs import adjacency, block_of, communities, random_graph, searched, tokens_of, undirected
from hypothesis import given, settings
from hypothesis import strategies as st

import satg_scale
from satg_scale.graph import ingest
from satg_scale.kernels.csr import CSR


def assert_searched(matrix, mean, count, hops):
    expected_mean, expected_count = searched(matrix, mean[:, 0], hops)
    np.testing.assert_array_equal(count, expected_count)
    np.testing.assert_allclose(mean, expected_mean, rtol=1e-3, atol=1e-4)


@settings(max_examples=20)
@given(
    nodes=st.integers(1, 90),
    density=st.floats(0, 3),
    width=st.sampled_from([1, 5, 32, 45, 70]),
    hops=st.integers(0, 5),
    chunk_rows=st.integers(7, 100),
    workers=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_exact_tokens_equal_a_plain_search_for_any_shard_size(
    tmp_path_factory, nodes, density, width, hops, chunk_rows, workers, seed
):
    matrix = random_graph(nodes, int(nodes * density), seed)
    features = np.random.default_rng(seed).normal(size=(nodes, width))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ingest, "chunk_rows_for", lambda *_: chunk_rows)
        out = tmp_path_factory.mktemp("exact")
        chosen = {"hops": hops, "shells": "exact", "pe_dim": 0, "workers": workers}
        assert_searched(matrix, *tokens_of(out, matrix, features, **chosen), hops)


def test_ray_tasks_write_what_a_search_finds_and_plain_zarr_reads_it(ray, tmp_path):
    matrix, features, _ = communities(700)
    tokens = satg_scale.precompute(matrix, tmp_path, features=features, pe_rounds=2, engine="ray")
    mean, count = tokens.shells(range(700))
    assert mean.shape == (700, 5, 8 + 32)
    assert_searched(matrix, mean, count, 3)
    np.testing.assert_array_equal(zarr.open(tmp_path / "shells.zarr")["mean"][:], mean)
    np.testing.assert_array_equal(zarr.open(tmp_path / "shells.zarr")["count"][:], count)
    graph = zarr.open(tmp_path / "graph.zarr")
    lists = np.concatenate([graph[f"neighbours-{chunk}"][:] for chunk in range(3)])
    np.testing.assert_array_equal(lists, undirected(matrix).sorted_indices().indices)


def test_a_triangle_with_a_tail_a_long_path_and_two_components(tmp_path):
    edges = [(0, 1), (1, 2), (2, 0), (2, 3), *((i, i + 1) for i in range(4, 12))]
    matrix = adjacency(edges, 13)
    assert_searched(matrix, *tokens_of(tmp_path, matrix, np.eye(13), pe_rounds=1), 3)


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_a_ball_that_covers_the_graph_leaves_an_empty_global_token(tmp_path, shells):
    matrix = adjacency([(0, leaf) for leaf in range(1, 200)], 200)
    mean, count = tokens_of(tmp_path, matrix, shells=shells, pe_rounds=1)
    assert np.isfinite(mean).all()
    assert not mean[:, -1].any() and not count[:, -1].any()


def test_one_node_beyond_a_huge_ball_is_recovered_by_subtraction(tmp_path):
    matrix = adjacency([(0, leaf) for leaf in range(1, 4000)], 4001)
    features = np.random.default_rng(0).normal(3, 1, (4001, 4))
    chosen = {"shells": "exact", "pe_dim": 0, "scale_features": False}
    mean, _ = tokens_of(tmp_path, matrix, features, **chosen)
    np.testing.assert_allclose(mean[:-1, -1], np.tile(mean[-1, 0], (4000, 1)), atol=5e-3)


def test_walk_tokens_are_powers_of_the_normalised_adjacency(tmp_path):
    matrix, features, _ = communities(600)
    mean, _ = tokens_of(tmp_path, matrix, features, walk_hops=3, pe_rounds=0)
    looped = undirected(matrix).toarray() + np.eye(600)
    step = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    expected = [np.linalg.matrix_power(step, k) @ mean[:, 0] for k in (1, 2, 3)]
    stored = zarr.open(tmp_path / "walks.zarr")["mean"][:]
    np.testing.assert_allclose(stored, np.stack(expected, axis=1), atol=3e-3)


@given(st.lists(st.integers(0, 40), max_size=8), st.integers(1, 9))
def test_cut_bags_keep_their_members(sizes, piece):
    bags = CSR.of(np.array(sizes, int), np.zeros(sum(sizes), np.int32))
    pieces, firsts = bags.split_rows(piece)
    assert (pieces.sizes <= piece).all()
    results = np.zeros((len(pieces.sizes), 1), np.float32)
    block_of(np.ones((1, 1), np.float16)).pool(pieces, results)
    assert [part.sum() for part in np.split(results, firsts[1:])][: len(sizes)] == sizes


def test_torch_sparse_gives_the_default_s_tokens(tmp_path):
    pytest.importorskip("torch_sparse")
    matrix, features, _ = communities(400)
    (mean, count), (expected, counted) = (
        tokens_of(tmp_path / each, matrix, features, shells="sketch", pe_dim=0, backend=each)
        for each in ("torch-sparse", "numba")
    )
    np.testing.assert_array_equal(count, counted)
    np.testing.assert_allclose(mean, expected, atol=4e-3)
