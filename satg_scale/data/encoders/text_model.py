"""A sentence-transformers model: loading it, and telling whether two are the same."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import xxhash

from satg_scale.errors import InputError

BATCH_TOKENS = 8192  # at most. It is fixed, as padding can change the last bit
_PROBE = "Seven naive Graphs met in Z\u00fcrich, and none had 2 edges alike."
_PROBE_NUMBERS, _PROBE_TOLERANCE = 8, 1e-3
_MODULES = "modules.json"
_LOADING = threading.Lock()  # transformers changes torch's global state while it loads


class TextModel(TypedDict):
    given: str  # as the user wrote it
    name: str  # on the hub, or the absolute path of a folder
    width: int
    most_tokens: int
    parameters: int
    multiplied: int  # of those, the ones that every token passes through
    weights: str  # a checksum of their values, whatever files hold them
    probe: list[float]  # the start of one embedding, which the tokenizer and pooling change too


class TextColumn(TypedDict):
    column: str
    node_type: str | None
    first: int  # its place among the features
    width: int
    model: TextModel | None  # without one, its words are hashed
    tokens: int  # about how many the model reads for a node


def identify(given: str) -> TextModel:
    name = _resolved(given)
    return _describe(load(name), given, name)


def find_again(saved: TextModel, given: str | None, column: str) -> TextModel:
    """Find the model that a saved encoder needs: where it was, unless it is `given` anew."""
    was = saved["name"]
    gone = os.path.isabs(was) and not os.path.isdir(was)
    anew = given and (given != saved["given"] or (gone and os.path.isdir(_resolved(given))))
    needs = f"The model was trained with the column {column} embedded by {was}."
    try:
        found = identify(given if given and anew else was)
    except InputError as error:
        raise InputError(f"{needs} {error}") from error
    if difference := _difference(saved, found):
        raise InputError(
            f"{needs} The text model now at {found['name']} has {difference}. Name a copy of the "
            "original with --text-model, or train again."
        )
    return saved | {"name": found["name"]}


def load_same(model: TextModel) -> Any:
    """Load the model in a task, whose machine may hold another version under that name."""
    loaded = load(model["name"])
    if difference := _difference(model, _describe(loaded, model["given"], model["name"])):
        raise InputError(
            f"A task's copy of the text model {model['name']} has {difference} than the one that "
            "the run began with. Give --text-model a folder that every machine shares."
        )
    return loaded


def embed(loaded: Any, texts: list[str], device: str) -> np.ndarray:
    """Return a row of length 1 for each text."""
    batch = BATCH_TOKENS // _most_tokens(loaded)
    return loaded.encode(
        texts, batch_size=batch, device=device, normalize_embeddings=True, show_progress_bar=False
    )


def load(name: str) -> Any:
    """Load onto the CPU. A hub model is downloaded unless wholly cached. Its code never runs."""
    if not find_spec("sentence_transformers"):
        raise InputError("A text model needs an extra: pip install 'satg-scale[text]'.")
    if os.path.isabs(name) and not os.path.isdir(name):
        raise InputError(f"There is no folder {name}. Name the text model with --text-model.")
    with _LOADING, _without_bars():
        with suppress(Exception):
            return _load(name, cached=True)
        try:
            return _load(name, cached=False)
        except Exception as error:  # of whichever library reads the file at fault
            raise InputError(_explain(name, error)) from error


def folder_stamp(given: str) -> list[Any]:
    """Return what changes when a model's folder is moved or any file in it is touched."""
    name = _resolved(given)
    paths = [*Path(name).glob("*"), *Path(name).glob("*/*")] if os.path.isabs(name) else []
    marks = ((path, path.stat()) for path in sorted(paths) if path.is_file())
    return [name, *([str(path), mark.st_size, mark.st_mtime_ns] for path, mark in marks)]


def _load(name: str, cached: bool) -> Any:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        name, device="cpu", trust_remote_code=False, local_files_only=cached
    )
    if not (os.path.isabs(name) or _knows_modules(name)):
        raise FileNotFoundError(f"the cached copy lacks {_MODULES}, which says how it pools")
    if BATCH_TOKENS < (model.max_seq_length or 0) < math.inf:
        model.max_seq_length = BATCH_TOKENS
    return model.float()


def _knows_modules(name: str) -> bool:
    """Return whether the cache has a hub model's list of modules, or records that there is none.

    Without that list, as when only transformers has fetched the model, the library takes the mean
    of the tokens, whatever the model's own pooling is.
    """
    from huggingface_hub import try_to_load_from_cache

    folder = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    names = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    return any(try_to_load_from_cache(each, _MODULES, folder) is not None for each in names)


def _most_tokens(loaded: Any) -> int:
    return int(min(loaded.max_seq_length or BATCH_TOKENS, BATCH_TOKENS))


def _resolved(given: str) -> str:
    path = os.path.expanduser(given)
    is_path = os.path.exists(path) or path.startswith((".", "/")) or path.count("/") > 1
    return os.path.abspath(path) if is_path else given


def _describe(loaded: Any, given: str, name: str) -> TextModel:
    import torch

    tensors = [each.detach() for each in loaded.parameters()]
    checksums = sorted(xxhash.xxh3_128_digest(each.contiguous().numpy().data) for each in tensors)
    tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    looked_up = sum(each.weight.numel() for each in loaded.modules() if isinstance(each, tables))
    probe = embed(loaded, [_PROBE], "cpu")[0]
    parameters = sum(each.numel() for each in tensors)
    return TextModel(
        given=given,
        name=name,
        width=len(probe),
        most_tokens=_most_tokens(loaded),
        parameters=parameters,
        multiplied=parameters - looked_up,
        weights=xxhash.xxh3_128_hexdigest(b"".join(checksums)),
        probe=[round(float(value), 4) for value in probe[:_PROBE_NUMBERS]],
    )


def _difference(one: TextModel, other: TextModel) -> str | None:
    if one["weights"] != other["weights"]:
        return "other weights"
    if one["most_tokens"] != other["most_tokens"]:
        return "another limit on a text's length"
    alike = one["width"] == other["width"] and np.allclose(
        one["probe"], other["probe"], rtol=0, atol=_PROBE_TOLERANCE
    )
    return None if alike else "another tokenizer, prompt or pooling"


def _explain(name: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"The text model {name} needs code of its own, which is never run. Choose another."
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    if os.path.isabs(name):
        return f"{name} is not a sentence-transformers model ({cause}). Check --text-model."
    return (
        f"The text model {name} is not a folder, is not cached, and cannot be downloaded "
        f"({cause}). Check the name, or give --text-model a folder that holds it."
    )


@contextmanager
def _without_bars() -> Iterator[None]:
    from transformers.utils import logging

    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()
