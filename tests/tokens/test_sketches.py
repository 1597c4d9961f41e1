import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from graphs import adjacency, block_of, random_graph, searched, tokens_of, undirected

import satg_scale
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.hashing import draws, hash_strings
from satg_scale.kernels.sketch import (
    expected_error,
    hash_partition,
    initial_sketches,
    sample_shells,
)
from satg_scale.report.plan import describe_plan


def test_keys_are_fnv1a_then_splitmix64():
    """Stored runs and models depend on these bits. The FNV-1a value of "a" is the published one."""
    value = 0xAF63DC4C8601EC8C
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        value = (value ^ value >> shift) * factor % 2**64
    assert hash_strings(np.array([0, 1]), np.frombuffer(b"a", np.uint8)).tolist() == [value]


@pytest.fixture(scope="module")
def arxiv(data):
    """The graph, and the true shells at hops 2 and 3 of 300 of its nodes."""
    edges = pd.read_csv(data / "ogbn_arxiv/raw/edge.csv.gz", header=None)
    matrix = undirected(adjacency(edges, 169_343)).sorted_indices()
    sample = np.random.default_rng(0).choice(169_343, 300, replace=False)
    balls = [sp.eye_array(169_343, format="csr")[sample]]
    for _ in range(3):
        balls.append(((balls[-1] + balls[-1] @ matrix) > 0).astype(float))
    return matrix, sample, [balls[2] - balls[1], balls[3] - balls[2]]


def sketched(matrix, sample, slots, seed):
    """The sampled nodes' shell samples and sizes at hops 2 and 3."""
    nodes, graph = matrix.shape[0], CSR(matrix.indptr.astype("i8"), matrix.indices.astype("i4"))
    dealt = hash_partition(draws(np.arange(nodes, dtype=np.uint64), "sketch", seed), slots)
    sketches = [initial_sketches(np.argsort(dealt.rows), dealt.starts, np.uint16)]
    for _ in range(3):
        sketches.append(sketches[-1].copy())
        block_of(sketches[-2]).pool(graph, sketches[-1])
    return [sample_shells(sketches[k - 1][sample], sketches[k][sample], dealt) for k in (2, 3)]


def test_counts_on_arxiv_are_within_the_promised_error(arxiv):
    matrix, sample, shells = arxiv
    runs = [sketched(matrix, sample, 64, seed) for seed in range(10)]
    for hop, members in enumerate(shells):
        true = members.sum(axis=1)
        estimates = np.stack([run[hop][1] for run in runs])
        errors = estimates[:, true > 0] / true[true > 0] - 1
        assert (estimates >= 0).all() and not estimates[:, true == 0].any()
        assert np.sqrt((errors**2).mean()) < 1.3 / np.sqrt(64)
        assert abs(errors.mean()) < 0.04


def test_samples_on_arxiv_lie_in_their_shells_and_their_means_converge(arxiv):
    matrix, sample, shells = arxiv
    values = np.random.default_rng(1).normal(size=(matrix.shape[0], 16))
    errors = []
    for slots in (16, 64, 256):
        bags, _ = sketched(matrix, sample, slots, 0)[1]
        drawn = sp.csr_array(
            (np.ones(len(bags.indices)), bags.indices, bags.offsets), shells[1].shape
        )
        assert (drawn * shells[1]).sum() == drawn.sum()
        means = [rows @ values / np.maximum(rows.sum(1), 1)[:, None] for rows in (drawn, shells[1])]
        errors.append(np.sqrt(((means[0] - means[1]) ** 2).mean()))
    assert errors[1] < 0.6 * errors[0] and errors[2] < 0.6 * errors[1]


@pytest.mark.parametrize("hops", [2, 4, 7])
def test_stored_sketched_tokens_are_near_the_exact_ones(tmp_path, hops):
    """At 7 hops most balls cover the giant component, where plain subtraction would blow up."""
    matrix = random_graph(900, 1800)
    features = np.random.default_rng(0).normal(size=(900, 4))
    chosen = {"hops": hops, "shells": "sketch", "sketch_size": 512, "pe_dim": 0}
    mean, count = tokens_of(tmp_path, matrix, features, **chosen)
    true_mean, true_count = searched(matrix, mean[:, 0], hops)
    np.testing.assert_array_equal(count[:, :2], true_count[:, :2])
    assert (count >= 0).all() and not mean[count == 0].any()
    assert abs(count - true_count).sum() < 0.1 * true_count.sum()
    assert np.average(abs(mean - true_mean).mean(axis=2), weights=true_count) < 0.06
    assert abs(mean[:, -1]).max() < 1


def test_the_plan_predicts_the_error_of_counts(tmp_path):
    matrix = random_graph(1500, 6000)
    true = searched(matrix, np.zeros((1500, 1)), 3)[1]
    errors = []
    for seed in range(4):
        chosen = {"shells": "sketch", "sketch_size": 32, "pe_dim": 1, "pe_rounds": 0}
        count = tokens_of(tmp_path, matrix, token_seed=seed, **chosen)[1]
        errors.append(count[true[:, 3] > 0, 3] / true[true[:, 3] > 0, 3] - 1)
    predicted, _ = expected_error(true[:, 3], true[:, :4].sum(axis=1), 32)
    assert predicted == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.3)


def test_a_star_is_sketched_and_its_hub_named(tmp_path):
    star = adjacency([(7, leaf) for leaf in range(20_001)], 20_001)
    plan = describe_plan(satg_scale.plan(star, memory="256MiB"))
    assert any("7 (degree 20,000)" in line for line in plan)
    assert [line.split()[2] for line in plan if line.split()[:1] in (["1"], ["2"])] == [
        "exact",
        "sketch",
    ]
    _, count = tokens_of(tmp_path, star, memory="256MiB", pe_rounds=0)
    assert count[7].tolist() == [1, 20_000, 0, 0, 0]
    assert count[0, 2] == pytest.approx(19_999, rel=0.4)
