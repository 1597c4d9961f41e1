"""The automatic defaults: one table of the settings that follow from the data, with the reasons.

Later rows override earlier ones. Whatever the user or a preset chose stands.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.errors import InputError
from satg_scale.graph.distance import UNREACHED
from satg_scale.settings import Settings, TokenSettings, TrainSettings
from satg_scale.settings.chosen import NEED_UNDATED_LABELS
from satg_scale.settings.groups import FEW_COLUMNS, NARROW
from satg_scale.settings.presets import PRESETS
from satg_scale.tasks.classification import RARE

DEFAULT_TOP = 10
FEW_LABELS, MANY_LABELS = 3_000, 50_000  # These are numbers of training nodes.
_BAG_OF_WORDS = 256  # More columns than this are taken for one.
_FEW_CLASSES = 10
_SOME_LABELS, _LABELS_TO_PRUNE = 5_000, 25_000
_ROWS_SEEN_PER_ROOT, _STEPS = 1_800, 700
_ROWS_SEEN_BY_LIGHT_PANEL = 30_000
_HISTORY_ROWS_SEEN_PER_ROOT = 600
_LARGE_GRAPH = 200_000, 1_600_000  # Between these numbers of nodes, the encodings' rounds halve.
_LEAST_DROPOUT = {"input_dropout": 0.1, "token_dropout": 0.1, "dropout": 0.0}
_LIGHT_DROPOUT = {"input_dropout": 0.0, "token_dropout": 0.05}
_DEPTHS = 4, 16  # These are the least and the most hops of a diffusion.
_FAR = 1 / 3  # With this share of the scored nodes two hops or more from a label, labels are far.
_FOR_ANY_HEAD = (
    *vars(TokenSettings()),
    "label_rounds",
    "length_token",
    "global_token",
    *NEED_UNDATED_LABELS,
)
_NEED_SNAPSHOTS = ("hops", "walk_hops", "label_walk_hops", "label_shells", "pe_dim", "global_token")
_SHAPING = {"panel", "blend_trees", "epochs", "width", "layers"}


@dataclass(frozen=True)
class Situation:
    """What the rules may look at."""

    settings: Settings
    metadata: Metadata
    label_format: str
    class_sizes: np.ndarray | None = None  # Once there is a split, these count training nodes.
    distances: np.ndarray | None = None  # And these the scored nodes, by hops from the nearest.
    inference: bool = False

    @property
    def columns(self) -> int:
        return self.metadata.columns

    @property
    def rows(self) -> int:
        return 0 if self.class_sizes is None else int(self.class_sizes.sum())

    @property
    def best(self) -> bool:
        return self.settings.chosen.get("preset") == "best"

    @property
    def uses_automatic_defaults(self) -> bool:
        """Whether nodes' labels are learned by our own recipe, and not by the paper's."""
        return self.label_format not in ("link", "cluster") and not self.settings.train.plain_sums

    @property
    def plain(self) -> bool:
        """Whether the labels are classes on an undirected graph whose edges carry nothing."""
        bare_edges = self.metadata.edge_schema is None and not self.settings.tokens.directed
        return bare_edges and self.label_format == "classify"

    @property
    def is_plain_split(self) -> bool:
        return self.uses_automatic_defaults and self.plain and self.rows > 0

    @property
    def few_labels(self) -> bool:
        return self.is_plain_split and self.rows <= FEW_LABELS

    @property
    def fast(self) -> bool:
        return self.settings.chosen.get("preset") == "fast" and self.uses_automatic_defaults

    @property
    def plenty(self) -> float:
        """This rises from 0 to 1 with the labels. What follows from it suits our own network."""
        if not self.is_plain_split or {"width", "layers"} & set(self.settings.chosen):
            return 0.0
        return _ramp(self.rows, _SOME_LABELS, MANY_LABELS)

    @property
    def rows_seen(self) -> float:
        """With plenty of labels, training grows as their square root."""
        return _ROWS_SEEN_PER_ROOT * self.rows**0.5

    @property
    def epochs(self) -> int:
        """These are for plenty of labels."""
        epochs = max(round(self.rows_seen / self.rows), 3)
        return round(epochs * (1 + 2 * self.plenty)) if self.best else epochs

    @property
    def few_columns(self) -> bool:
        return self.is_plain_split and 0 < self.columns <= FEW_COLUMNS

    @property
    def classes(self) -> int:
        return 0 if self.class_sizes is None else len(self.class_sizes)

    @property
    def selects_by_accuracy(self) -> bool:
        assert self.class_sizes is not None
        train = self.settings.train
        rare = self.classes == 2 and self.class_sizes.min() < RARE * self.rows
        return train.metric in ("auto", "accuracy") and not (rare or train.class_weights)

    @property
    def has_distances(self) -> bool:
        return self.uses_automatic_defaults and self.distances is not None

    @property
    def depth(self) -> int:
        """Three times the distance within which 95% of the scored nodes that have one lie."""
        assert self.distances is not None
        within = np.cumsum(self.distances[:UNREACHED])
        return int(np.clip(3 * np.searchsorted(within, 0.95 * within[-1]), *_DEPTHS))

    @property
    def far_from_labels(self) -> bool:
        """Whether many of the scored nodes that labels reach have no labelled neighbour."""
        if not self.has_distances or self.distances is None:
            return False
        return bool(self.distances[2:UNREACHED].sum() > _FAR * self.distances[:UNREACHED].sum())

    @property
    def scores_every_node(self) -> bool:
        return self.settings.train.score == "all" and self.metadata.labelled_type is None

    @property
    def has_histories(self) -> bool:
        has_events = self.metadata.event_schema is not None
        return has_events and self.uses_automatic_defaults and self.settings.tokens.history_hops > 0

    @property
    def needs_no_snapshots(self) -> bool:
        """Whether histories serve alone, since shells would be stale or add little to them."""
        events, chosen = self.metadata.event_schema, self.settings.chosen
        if not (self.metadata.timed and events and self.settings.tokens.history_hops):
            return False
        if any(chosen.get(name) for name in _NEED_SNAPSHOTS):
            return False
        are_edges = not events["target"] and not any(table["ordered"] for table in events["tables"])
        has_static_edges = not all(table["dated"] for table in events["tables"])
        is_exact = events["label_times"] <= TokenSettings.snapshots
        return not (are_edges and (is_exact or has_static_edges))

    @property
    def mixed_columns(self) -> bool:
        types = {encoder["type"] for encoder in self.metadata.encoders or ()}
        return self.columns > FEW_COLUMNS and bool(types & {"number", "date"})


@dataclass(frozen=True)
class Rule:
    reason: str
    applies: Callable[[Situation], bool]
    values: dict[str, Any] | Callable[[Situation], dict[str, Any]]


RULES = (
    Rule(
        "Counts, amounts and degrees act through thresholds, which a transformer is slow to find.",
        lambda s: s.uses_automatic_defaults and not s.plain,
        {"panel": True},
    ),
    Rule(
        "The more labels, the fewer epochs a narrow network needs, and the higher its rate.",
        lambda s: s.plenty > 0,
        lambda s: {
            "width": NARROW,
            "learning_rate": round(TrainSettings.learning_rate * 3**s.plenty, 4),
            "batch_size": 2 ** int(np.clip(round(np.log2(s.rows_seen / _STEPS)), 8, 10)),
            "epochs": s.epochs,
        },
    ),
    Rule(
        "With few labels or few features, a simpler member is often the best there is.",
        lambda s: s.few_labels or s.few_columns,
        lambda s: _light_panel(s.rows, s.epochs if s.plenty else None),
    ),
    Rule(
        "Histories are many short tokens of quantities, which a small panel learns in few epochs.",
        lambda s: s.has_histories and s.rows > 0 and not {"width", "heads"} & {*s.settings.chosen},
        lambda s: {
            "width": NARROW // 2,
            "heads": 2,
            "panel_width": NARROW,
            "learning_rate": 5e-3,
            "batch_size": 2 ** int(np.clip(s.rows.bit_length() - 6, 6, 10)),
            "epochs": int(np.clip(round(_HISTORY_ROWS_SEEN_PER_ROOT / s.rows**0.5), 2, 30)),
        },
    ),
    Rule(
        "Needless tokens cost time, and a sample's loss finds them unless rare classes matter.",
        lambda s: (
            s.plenty > 0
            and s.rows >= _LABELS_TO_PRUNE
            and s.selects_by_accuracy
            and not (s.best or s.fast or s.few_columns or s.settings.train.panel)
        ),
        {"prune_tokens": True},
    ),
    Rule(
        "Many labels leave little to overfit, except in a bag of words.",
        lambda s: s.plenty > 0 and s.columns <= _BAG_OF_WORDS,
        lambda s: {
            name: round((1 - s.plenty) * getattr(TrainSettings, name) + s.plenty * least, 2)
            for name, least in _LEAST_DROPOUT.items()
        },
    ),
    Rule(
        "Among many columns, a few labels cannot teach a model that a token's length matters.",
        lambda s: s.few_labels and s.columns > FEW_COLUMNS,
        {"length_token": True},
    ),
    Rule(
        "Where columns are few, none stands in for another that dropout removes.",
        lambda s: (
            s.few_columns
            or (s.uses_automatic_defaults and not s.plain and s.columns <= FEW_COLUMNS)
        ),
        _LIGHT_DROPOUT,
    ),
    Rule(
        "Few features leave the labels to carry the signal. A round's cost grows with the classes.",
        lambda s: (
            s.few_columns and s.classes <= _FEW_CLASSES and s.settings.train.label_walk_hops > 0
        ),
        lambda s: {"label_rounds": 4 if s.best else 1},
    ),
    Rule(
        "Where quantities stand among many other columns, no rule can say which kind matters.",
        lambda s: s.uses_automatic_defaults and s.class_sizes is not None and s.mixed_columns,
        {"search": True},
    ),
    Rule(
        "Walks of two steps bring most nodes no label, where labels are few or bunched.",
        lambda s: s.has_distances and s.settings.train.label_walk_hops > 0,
        lambda s: {"label_diffusion_hops": s.depth if s.far_from_labels else _DEPTHS[0]},
    ),
    Rule(
        "A few labels can learn only from features whose noise has been averaged away.",
        lambda s: s.few_labels and s.far_from_labels and s.settings.chosen.get("walk_hops") != 0,
        lambda s: {"diffusion_hops": s.depth},
    ),
    Rule(
        "Where no neighbour has a label, the neighbours' scores are the next best thing.",
        lambda s: s.far_from_labels and s.scores_every_node,
        lambda s: {"smoothing_hops": s.depth},
    ),
    Rule(
        "Confident nodes show the model the parts of the graph that have no labels.",
        lambda s: (
            (s.best or s.few_labels)
            and s.far_from_labels
            and s.label_format == "classify"
            and s.settings.train.score == "all"
        ),
        lambda s: {"self_training": 3 if s.best and s.few_labels else 1},
    ),
    Rule(
        "No model should be clearly worse than a baseline, unless its shape was asked for.",
        lambda s: s.uses_automatic_defaults and s.rows > 0 and not _SHAPING & {*s.settings.chosen},
        {"blend_baselines": True},
    ),
    Rule(
        "On histories, trees and the network err in different ways.",
        lambda s: (
            s.has_histories and s.settings.train.baselines and not _SHAPING & {*s.settings.chosen}
        ),
        {"blend_trees": True},
    ),
    Rule(
        "The encodings are the longest stage of a large graph, and their last rounds add little.",
        lambda s: not s.settings.train.plain_sums,
        lambda s: {
            "pe_rounds": round(
                TokenSettings.pe_rounds / 2 ** _ramp(s.metadata.nodes, *_LARGE_GRAPH)
            )
        },
    ),
    Rule(
        "The fast preset keeps the tokens that give the most for their time, and fits one head.",
        lambda s: s.fast,
        lambda s: (
            {"hops": 1, "walk_hops": 0 if s.plain else 1, "global_token": False}
            | {"search": False, "self_training": 0, "smoothing_hops": 0, "label_rounds": 0}
            | ({"pe_dim": 0} if s.columns else {"pe_rounds": 4})
        ),
    ),
    Rule(
        "One diffusion of the labels serves it as well as several walks of them.",
        lambda s: s.fast and s.has_distances and "label_walk_hops" not in s.settings.chosen,
        lambda s: {
            "label_walk_hops": 0,
            "label_diffusion_hops": s.depth if s.far_from_labels else 2,
        },
    ),
    Rule(
        "With plenty of labels it halves the network, which then needs less dropout.",
        lambda s: s.fast and s.plenty > 0 and not s.few_columns,
        lambda s: {
            "width": NARROW // 2,
            "heads": 2,
            "epochs": max(3 * s.epochs // 4, 2),
            "learning_rate": round(5e-3 * 3**s.plenty, 4),
            **{name: round((1 - s.plenty) * 0.2, 2) for name in _LIGHT_DROPOUT},
        },
    ),
    Rule(
        "Encodings and the global token are of the whole graph, which a dated label may not see.",
        lambda s: s.metadata.timed,
        {"pe_dim": 0, "global_token": False},
    ),
    Rule(
        "A snapshot costs a pass over the graph, and is out of date for all but its own time.",
        lambda s: s.needs_no_snapshots,
        {"snapshots": 0},
    ),
    Rule(
        "A pair's row is short and its values are exact, and there are many pairs to learn from.",
        lambda s: s.label_format == "link",
        {
            "hops": 2,
            "global_token": False,
            "label_walk_hops": 0,
            "label_smoothing": 0.0,
            "input_dropout": 0.0,
            "width": 32,
            "heads": 2,
            "classifier_layers": 2,
            "learning_rate": 4e-3,
            "batch_size": 512,
            "epochs": 5,
        },
    ),
    Rule(
        "An inference graph has no held-out links to score, so a model of links recommends.",
        lambda s: s.label_format == "link" and s.inference and not s.settings.train.pairs,
        {"top": DEFAULT_TOP},
    ),
)


def apply_defaults(situation: Situation) -> Settings:
    settings, defaults = situation.settings, dict[str, Any]()
    if settings.chosen.get("label_rounds") and not situation.plain:
        raise InputError(
            "--label-rounds is for classes on an undirected graph without edge columns, types or "
            "times. Give --label-rounds 0."
        )
    for name in NEED_UNDATED_LABELS:
        if settings.chosen.get(name) and situation.metadata.timed:
            raise InputError(
                f"--{name.replace('_', '-')} is not for labels with times. Leave it out."
            )
    if settings.chosen.get("self_training") and situation.label_format != "classify":
        raise InputError("--self-training is for classes. Leave it out.")
    for rule in RULES:
        if rule.applies(situation):
            defaults |= rule.values(situation) if callable(rule.values) else rule.values
    if settings.train.head == "trees":
        defaults = {name: value for name, value in defaults.items() if name in _FOR_ANY_HEAD}
    settings = settings.with_defaults(**defaults)
    if situation.metadata.has_dated_rows or (
        situation.metadata.timed and not settings.tokens.snapshots
    ):
        settings = _without_snapshots(settings)
    if settings.train.prune_tokens and settings.train.panel:
        raise InputError("A panel reads every token. With prune_tokens, give panel = false.")
    return settings


def _without_snapshots(settings: Settings) -> Settings:
    """Turn off all that pools over a graph. An event has no edge before its time to pool over."""
    tokens = replace(settings.tokens, snapshots=0, hops=0, walk_hops=0, pe_dim=0)
    train = replace(settings.train, label_walk_hops=0, label_shells=False, global_token=False)
    return replace(settings, tokens=tokens, train=train)


def with_training_sizes(settings: Settings, rows: int) -> Settings:
    """Fill in the transformer's sizes that are still open once its training rows are counted."""
    train = settings.train
    rows_seen = min(max(25 * rows, 100_000), 1_000_000 if train.panel else 5_000_000)
    sizes = {
        "epochs": min(max(rows_seen // max(rows, 1), 10), 60),
        # With few labels or a panel, a narrow network is as accurate as a wide one, and quicker.
        "width": NARROW if rows < MANY_LABELS or train.panel else 2 * NARROW,
        # An epoch has 32 to 64 steps, where that gives 256 (for a panel, 64) to 2,048 rows.
        "batch_size": 2 ** min(max(rows.bit_length() - 6, 6 if train.panel else 8), 11),
    }
    unset: dict[str, Any] = {name: size for name, size in sizes.items() if not getattr(train, name)}
    if train.head == "trees":  # To them, no number of epochs means as many as help.
        unset.pop("epochs", None)
    return replace(settings, train=replace(train, **unset))


def search_candidates(settings: Settings, rows: int) -> list[dict[str, Any]]:
    """Return the changes that a search tries, starting with none. What was chosen stands."""
    train, panel = settings.train, dict[str, Any]()
    if train.panel is None and not settings.chosen.get("prune_tokens"):
        panel = _light_panel(rows) if rows < MANY_LABELS else {"panel": True, "panel_width": NARROW}
        panel["prune_tokens"] = False
    usual_dropout = {name: getattr(TrainSettings, name) for name in _LIGHT_DROPOUT}
    fixed = PRESETS[settings.chosen.get("preset", "default")] | settings.chosen
    candidates: list[dict[str, Any]] = [{}]
    for tried in (panel, panel | _LIGHT_DROPOUT, usual_dropout):
        changes = {
            name: value
            for name, value in tried.items()
            if name not in fixed and value != getattr(train, name)
        }
        if changes not in candidates:
            candidates.append(changes)
    return candidates


def _light_panel(rows: int, most_epochs: int | None = None) -> dict[str, Any]:
    return {
        "panel": True,
        "panel_width": NARROW,
        "learning_rate": 5e-3,
        "epochs": min(max(_ROWS_SEEN_BY_LIGHT_PANEL // rows, 12), most_epochs or 60),
        "batch_size": 2 ** min(max(rows.bit_length() - 6, 7), 10),
    }


def _ramp(size: int, start: int, stop: int) -> float:
    """Rise from 0 to 1 as the logarithm of a size goes from that of `start` to that of `stop`."""
    return float(np.clip(np.log(max(size, 1) / start) / np.log(stop / start), 0, 1))
