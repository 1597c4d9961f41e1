"""Training on a GPU. Needs neither Ray nor the shared fixtures."""

import numpy as np
import pytest
import torch
from graphs import communities, run_on, tokens_of

from satg_scale import SatgError
from satg_scale.data.encoders import text_model
from satg_scale.engine.gpu import check_gpu, gpu_memory_guard

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_the_gpu_passes_its_check():
    assert check_gpu(True) == (pytest.approx(torch.cuda.mem_get_info()[1], rel=0.05), "")


def test_training_follows_that_of_a_cpu(tmp_path):
    chosen = {"dropout": 0, "input_dropout": 0, "token_dropout": 0, "precision": "float32"}
    chosen |= {"epochs": 4, "batch_size": 50}
    (cpu, expected), (cuda, table) = (
        run_on(tmp_path / device, *communities(700), device=device, **chosen)
        for device in ("cpu", "cuda")
    )
    assert cuda["training"]["device"] == "cuda"
    for one, other in zip(*(each["training"]["history"] for each in (cpu, cuda)), strict=True):
        assert other["train_loss"] == pytest.approx(one["train_loss"], rel=1e-3)
    np.testing.assert_allclose(table["p_0"], expected["p_0"], atol=0.01)


def test_batches_of_70_000_rows_train_and_score(tmp_path, monkeypatch):
    monkeypatch.setattr("satg_scale.pipeline.nodes.scoring._DRIVER_BYTES", 0)
    chosen = {"split": "0.9,0.05,0.05", "batch_size": 72_000, "epochs": 3, "hops": 1}
    _, table = run_on(tmp_path, *communities(80_000), device="cuda", **chosen)
    np.testing.assert_allclose(table[["p_0", "p_1", "p_2"]].sum(axis=1), 1, atol=1e-4)


def test_running_out_of_memory_is_put_into_words_and_the_memory_given_back():
    with gpu_memory_guard():
        pass
    before = torch.cuda.memory_reserved()
    with pytest.raises(SatgError, match="GPU ran out of memory"), gpu_memory_guard():
        torch.empty(2**30, device="cuda")
        torch.empty(2**40, device="cuda")
    assert torch.cuda.memory_reserved() == before


def test_hops_on_the_gpu_give_the_tokens_of_a_cpu(tmp_path):
    matrix, features, _ = communities(3000)
    expected, found = (
        tokens_of(tmp_path / backend, matrix, features, shells="sketch", pe_dim=0, backend=backend)
        for backend in ("numba", "cuda")
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_text_model_embeds_as_on_a_cpu(tmp_path):
    """A small model with random weights, so that nothing is downloaded."""
    pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "bread", "soup", "moon", "star"]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(tmp_path)
    config = BertConfig(vocab_size=len(words), hidden_size=48, num_hidden_layers=1)
    BertModel(config).save_pretrained(tmp_path)
    texts, model = ["bread soup", "moon", "star moon star"], text_model.load(str(tmp_path))
    expected, found = (text_model.embed(model, texts, device) for device in ("cpu", "cuda"))
    assert not np.allclose(expected[0], expected[1], atol=1e-3)
    np.testing.assert_allclose(found, expected, atol=1e-4)
