"""The defaults that follow from the data. docs/accuracy.md gives the reasons."""

from typing import Any

import numpy as np

from satg_scale.data.base import TRAIN, Metadata
from satg_scale.errors import InputError
from satg_scale.settings import Settings, TrainSettings
from satg_scale.settings.groups import FEW_COLUMNS, NARROW
from satg_scale.settings.presets import PRESETS
from satg_scale.tasks.classification import RARE

_FEW_LABELS, _MANY_LABELS = 3_000, 50_000  # training nodes
_WORDS = 256  # more columns than this are taken for a bag of words, and keep their dropout
_FEW_CLASSES = 10  # a round's cost grows with them
_OF_TOKENS = ("label_rounds", "length_token")
_EVERY_COLUMN = {"input_dropout": 0.0, "token_dropout": 0.05}  # none stands in for another


def suited(
    settings: Settings, metadata: Metadata, task: str = "classify", counts: np.ndarray | None = None
) -> Settings:
    """`counts` are the labelled cases by split and class, once they are known."""
    defaults: dict[str, Any] = {}
    plain = metadata.edge_schema is None and not settings.tokens.directed and task == "classify"
    if settings.chosen.get("label_rounds") and not plain:
        raise InputError(
            "--label-rounds is for classes on an undirected graph without edge columns, types or "
            "times. Give --label-rounds 0."
        )
    if not (settings.train.plain_sums or settings.train.task in ("link", "cluster")):
        if not plain:
            defaults = {"panel": True} | (
                _EVERY_COLUMN if len(metadata.features) <= FEW_COLUMNS else {}
            )
        elif counts is not None and counts[TRAIN].any():
            defaults = _of_plain(settings, len(metadata.features), counts[TRAIN])
        if counts is not None and _is_mixed(metadata):
            defaults["search"] = True
    if settings.train.head == "trees":
        defaults = {name: each for name, each in defaults.items() if name in _OF_TOKENS}
    if metadata.timed:  # these are of the whole graph, which a label with a time may not see
        defaults |= {"pe_dim": 0, "global_token": False}
    settings = settings.defaulting(**defaults)
    if settings.train.prune_tokens and settings.train.panel:
        raise InputError("A panel reads every token. With prune_tokens, give panel = false.")
    return settings


def _of_plain(settings: Settings, features: int, sizes: np.ndarray) -> dict[str, Any]:
    """For classes on an undirected graph, with so many training nodes in each."""
    defaults: dict[str, Any] = {}
    rows, classes, train = int(sizes.sum()), len(sizes), settings.train
    best, narrow = settings.chosen.get("preset") == "best", 0 < features <= FEW_COLUMNS
    if narrow or rows <= _FEW_LABELS:
        defaults |= _light_panel(rows)
    if rows >= _MANY_LABELS and not {"width", "layers"} & set(settings.chosen):  # these suit ours
        defaults |= {"width": NARROW, "learning_rate": 6e-3, "batch_size": 1024}
        defaults["epochs"] = max(800_000 // rows, 3) * (3 if best else 1)
        # A sample's loss says little of rare classes, so it may not speak for them.
        rare = classes == 2 and sizes.min() < RARE * rows
        by_accuracy = train.metric in ("auto", "accuracy") and not (rare or train.class_weights)
        if by_accuracy and not (best or narrow or train.panel):
            defaults["prune_tokens"] = True
        if features <= _WORDS:
            defaults |= {"input_dropout": 0.1, "token_dropout": 0.1, "dropout": 0.0}
    if rows <= _FEW_LABELS and features > FEW_COLUMNS:
        defaults["length_token"] = True
    if narrow:
        defaults |= _EVERY_COLUMN
        if classes <= _FEW_CLASSES and train.label_walk_hops:
            defaults["label_rounds"] = 4 if best else 1
    return defaults


def _light_panel(rows: int) -> dict[str, Any]:
    return {
        "panel": True,
        "panel_width": NARROW,
        "learning_rate": 5e-3,
        "epochs": min(max(30_000 // rows, 12), 60),
        "batch_size": 2 ** max(rows.bit_length() - 6, 7),
    }


def _is_mixed(metadata: Metadata) -> bool:
    """A table with quantities among many other columns: no rule can say which kind matters."""
    kinds = {each["type"] for each in metadata.encoders or ()}
    return len(metadata.features) > FEW_COLUMNS and bool(kinds & {"number", "date"})


def candidates(settings: Settings, rows: int) -> list[dict[str, Any]]:
    """The changes that a search tries, starting with none. What was chosen stands."""
    train, panel = settings.train, dict[str, Any]()
    if train.panel is None and not settings.chosen.get("prune_tokens"):
        panel = (
            _light_panel(rows) if rows < _MANY_LABELS else {"panel": True, "panel_width": NARROW}
        )
        panel["prune_tokens"] = False
    usual = {name: getattr(TrainSettings, name) for name in _EVERY_COLUMN}
    fixed = PRESETS[settings.chosen.get("preset", "default")] | settings.chosen
    found: list[dict[str, Any]] = [{}]
    for tried in (panel, panel | _EVERY_COLUMN, usual):
        changes = {n: v for n, v in tried.items() if n not in fixed and v != getattr(train, n)}
        found += [changes] * (changes not in found)
    return found
