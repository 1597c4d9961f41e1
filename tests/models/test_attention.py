import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from satg_scale.models.transformer.attention import attend
from satg_scale.models.transformer.satg import dropout


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("nodes", "tokens", "heads", "size"), [(9, 5, 8, 16), (0, 5, 2, 16), (3, 1, 2, 5)]
)
def test_attention_and_its_gradient_equal_the_library_s(dtype, nodes, tokens, heads, size):
    torch.manual_seed(0)
    qkv = torch.randn(nodes, tokens, 3 * heads * size).to(dtype).requires_grad_()
    upstream = torch.randn(nodes, tokens, heads * size).to(dtype)
    exact = qkv.detach().double().requires_grad_()
    parts = exact.unflatten(2, (3, heads, size)).permute(2, 0, 3, 1, 4)
    expected = scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
    result = attend(qkv, heads)
    result.backward(upstream)
    expected.backward(upstream.double())
    tolerance = {"atol": 1e-5, "rtol": 1e-2 if dtype == torch.bfloat16 else 1e-4}
    torch.testing.assert_close(result.double(), expected, **tolerance)
    torch.testing.assert_close(qkv.grad.double(), exact.grad, **tolerance)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 101), 0.4)
    assert (dropped == 0).float().mean() == pytest.approx(0.4, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
