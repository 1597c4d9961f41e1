from importlib.util import find_spec

import pytest
from text_helpers import MODEL


@pytest.fixture(scope="session")
def oracle():
    """The real model, loaded by its own library."""
    if not find_spec("sentence_transformers"):
        pytest.skip("the extra satg-scale[text] is not installed: run `make text-model`")
    from huggingface_hub import try_to_load_from_cache
    from sentence_transformers import SentenceTransformer

    if not isinstance(try_to_load_from_cache(MODEL, "model.safetensors"), str):
        pytest.skip(f"{MODEL} is not downloaded: run `make text-model`")
    return SentenceTransformer(MODEL, device="cpu")
