import numpy as np
import pytest
import torch
from graphs import adjacency, communities, tokens_of, undirected
from torch.nn.functional import normalize

from satg_scale.kernels.contrastive import contrastive_loss, normalise_rows
from satg_scale.tokens.signals import positives


def dense_equation_3(z, others, gamma, counted, tau):
    """Eq. 3 as printed: gamma marks the positives among the `counted` columns of each row."""
    similarity = normalize(z) @ normalize(others).T
    weights = (similarity / tau).exp() * counted
    return -((gamma * weights).sum(dim=1) / weights.sum(dim=1)).log()


def test_loss_and_gradient_equal_autograd_on_the_dense_equation():
    random = np.random.default_rng(0)
    own, positives, negatives = (
        normalise_rows(random.normal(size=shape)).astype("f4")
        for shape in ((6, 5), (6, 4, 5), (9, 5))
    )
    valid = random.random((6, 4)) < 0.7
    valid[:, 0] = True
    loss, gradient = contrastive_loss(own, positives, valid, negatives, 0.2)

    z = torch.tensor(own, dtype=torch.float64, requires_grad=True)
    others = torch.tensor(np.vstack([*positives, negatives]), dtype=torch.float64)
    gamma = torch.cat([torch.block_diag(*torch.tensor(valid).double()), torch.zeros(6, 9)], dim=1)
    counted = gamma.clone()
    counted[:, 24:] = 1
    expected = dense_equation_3(z, others, gamma, counted, 0.2)
    expected.sum().backward()
    np.testing.assert_allclose(loss, expected.detach(), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(gradient, z.grad, rtol=1e-3, atol=1e-5)


def test_a_row_without_positives_stays_where_it_is():
    vectors = normalise_rows(np.random.default_rng(0).normal(size=(3, 4))).astype("f4")
    loss, gradient = contrastive_loss(
        vectors, vectors[:, None], np.zeros((3, 1), bool), vectors, 0.2
    )
    assert not loss.any() and not gradient.any()


def test_training_lowers_the_whole_loss_well_below_its_start(tmp_path):
    """The loss here is over all pairs, so none of it is what training sampled."""
    random = np.random.default_rng(0)
    one = random.integers(1200, size=9000)
    near = random.random(9000) < 0.9
    other = np.where(near, one // 20 * 20 + random.integers(20, size=9000), random.permutation(one))
    matrix = adjacency(np.c_[one, other], 1200)
    step, off_diagonal = undirected(matrix).toarray(), 1 - np.eye(1200)
    gamma = torch.tensor((step + step @ step > 0) * off_diagonal)

    def loss(rounds):
        z = torch.tensor(tokens_of(tmp_path, matrix, pe_rounds=rounds, hops=0)[0][:, 0])
        return dense_equation_3(z, z, gamma, torch.tensor(off_diagonal), 0.2).mean()

    assert loss(12) < 0.8 * loss(0)


@pytest.mark.parametrize("few_nodes", [0, 10**6])
@pytest.mark.parametrize("hops", [1, 2, 8])
def test_walks_end_where_their_picks_lead(tmp_path, monkeypatch, hops, few_nodes):
    def noted(self, *given):
        ends = walk(self, *given)
        seen.extend(np.hstack([t.load() for t in each]) for each in (self.tables, ends.tables))
        return ends

    seen, walk, matrix = [], positives.SampledNeighbours.walk, communities(600)[0]
    monkeypatch.setattr(positives, "_FEW_NODES", few_nodes)
    monkeypatch.setattr(positives.SampledNeighbours, "walk", noted)
    tokens_of(tmp_path, matrix, hops=0, pe_rounds=1, pe_hops=hops)
    picked, ends = seen
    linked = undirected(matrix).toarray()
    assert np.take_along_axis(linked, picked, axis=1)[linked.any(axis=1)].all()
    for column in range(positives.POSITIVES):
        reached = np.arange(600)
        for step in range(1 + column % hops):
            reached = picked[reached, (column + step) % positives.POSITIVES]
        np.testing.assert_array_equal(ends[:, column], reached)


def test_the_token_seed_and_nothing_else_changes_them(tmp_path):
    matrix, _, _ = communities(300)
    first, again, other = (
        tokens_of(tmp_path / str(i), matrix, hops=0, pe_rounds=2, **chosen)[0]
        for i, chosen in enumerate([{}, {"seed": 5, "workers": 1}, {"token_seed": 1}])
    )
    np.testing.assert_array_equal(first, again)
    assert abs(first - other).mean() > 0.01
    np.testing.assert_allclose(np.linalg.norm(first[:, 0], axis=1), 1, atol=2e-3)
