"""The defaults that follow from the data. docs/accuracy.md gives the reasons."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.errors import DamageError, InputError
from satg_scale.settings import Settings
from satg_scale.settings.chosen import of_model
from satg_scale.settings.groups import FEW_COLUMNS, NARROW
from satg_scale.sources.base import TRAIN, Facts
from satg_scale.store import Folder, read_index
from satg_scale.store.ownership import METRICS

_FEW_LABELS, _MANY_LABELS = 3_000, 50_000  # training nodes
_WORDS = 256  # more columns than this are taken for a bag of words, and keep their dropout
_FEW_CLASSES = 10  # a round's cost grows with them
_EVERY_COLUMN = {"input_dropout": 0.0, "token_dropout": 0.05}  # none stands in for another


def suited(
    settings: Settings, facts: Facts, task: str = "classify", counts: np.ndarray | None = None
) -> Settings:
    """`counts` are the labelled cases by split and class, once they are known."""
    defaults: dict[str, Any] = {}
    plain = facts.scheme is None and not settings.tokens.directed and task == "classify"
    if settings.chosen.get("label_rounds") and not plain:
        raise InputError(
            "--label-rounds is for classes on an undirected graph without edge columns, types or "
            "times. Give --label-rounds 0."
        )
    if not (settings.train.plain_sums or settings.train.task in ("link", "cluster")):
        if not plain:
            defaults = {"panel": True} | (
                _EVERY_COLUMN if len(facts.features) <= FEW_COLUMNS else {}
            )
        elif counts is not None and (rows := int(counts[TRAIN].sum())):
            defaults = _of_plain(settings, len(facts.features), rows, counts.shape[1])
    if settings.train.head == "trees":
        defaults = {name: each for name, each in defaults.items() if name == "label_rounds"}
    if facts.timed:  # these are of the whole graph, which a label with a time may not see
        defaults |= {"pe_dim": 0, "global_token": False}
    return settings.defaulting(**defaults)


def _of_plain(settings: Settings, features: int, rows: int, classes: int) -> dict[str, Any]:
    """For classes on an undirected graph, from `rows` training nodes."""
    defaults: dict[str, Any] = {}
    best, narrow = settings.chosen.get("preset") == "best", 0 < features <= FEW_COLUMNS
    if narrow or rows <= _FEW_LABELS:
        defaults |= {"panel": True, "panel_width": NARROW, "learning_rate": 5e-3}
        defaults["epochs"] = min(max(30_000 // rows, 12), 60)
        defaults["batch_size"] = 2 ** max(rows.bit_length() - 6, 7)
    if rows >= _MANY_LABELS and not {"width", "layers"} & set(settings.chosen):  # these suit ours
        defaults |= {"width": NARROW, "learning_rate": 6e-3, "batch_size": 1024}
        defaults["epochs"] = max(800_000 // rows, 3) * (3 if best else 1)
        if features <= _WORDS:
            defaults |= {"input_dropout": 0.1, "token_dropout": 0.1, "dropout": 0.0}
    if narrow:
        defaults |= _EVERY_COLUMN
        if classes <= _FEW_CLASSES and settings.train.label_walk_hops:
            defaults["label_rounds"] = 4 if best else 1
    return defaults


def as_finished(url: str, settings: Settings, facts: Facts, rows: int) -> Settings | None:
    """A run from before format 4 keeps the defaults that it had, until something else changes.

    `settings` are suited without counts, which is all that those releases did.
    """
    if not (run := read_index(url).get("run")):
        return None
    if "blend_trees" not in settings.chosen:
        settings = replace(settings, train=replace(settings.train, blend_trees=False))
    wanted = json.loads(json.dumps(of_model(settings.everything()))), len(facts.features), rows
    with suppress(DamageError, KeyError):  # a run of links or clusters has no "train"
        metrics = json.loads(Folder(url, run["checksums"]).read(METRICS))
        sizes = metrics["graph"]["features"], metrics["train"]["nodes"]
        if (of_model(metrics["settings"]), *sizes) == wanted:
            return settings
    return None
