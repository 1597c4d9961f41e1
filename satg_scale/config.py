"""Settings: frozen, checked when built, and named alike as flags, TOML keys and keywords."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, field, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from satg_scale.errors import InputError
from satg_scale.presets import PRESETS
from satg_scale.sources.tables.options import TableOptions

NARROW = 64  # the least width that a model gets by default
_RATE = (0, 0.99)
_SEED = (0, 2**31)


def _setting(default: Any, bounds: tuple[float, float] | None = None, flag: str = "") -> Any:
    """A setting that has a `flag`, which is its help text, is on the command line too."""
    return field(default=default, metadata={"bounds": bounds, "help": flag})


@dataclass(frozen=True, kw_only=True)
class TokenSettings:
    """What the stored tokens depend on."""

    hops: int = _setting(3, (0, 32), "K, the number of shells")
    shells: Literal["auto", "exact", "sketch"] = _setting("auto", flag="how to get shells past 1")
    sketch_size: int = _setting(64, (8, 4096), "slots in a sketch")
    walk_hops: int = _setting(2, (0, 32), "walk tokens to add beside the shells")
    pe_dim: int = _setting(32, (0, 1024), "columns of a position encoding; 0 is off")
    pe_hops: int = _setting(2, (1, 8), "r, how far away an encoding's positives lie")
    pe_rounds: int = _setting(12, (0, 1000))
    pe_temperature: float = _setting(0.2, (0.02, 10))
    scale_features: bool = True
    token_seed: int = _setting(0, _SEED)


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The split, the label tokens, the model and its training."""

    split: str | None = _setting(None, flag="fractions such as 0.6,0.2,0.2, or a file")
    seed: int = _setting(0, _SEED, "of the split and the weights")
    repeats: int = _setting(1, (1, 1000), "train this many seeds, and report mean and spread")
    epochs: int | None = _setting(None, (1, 10**6), "at most (default: fewer on larger graphs)")
    metric: Literal["auto", "accuracy", "macro_f1", "roc_auc", "average_precision"] = _setting(
        "auto", flag="what validation selects on"
    )
    class_weights: bool = _setting(False, flag="weigh rare classes up")
    global_token: bool = _setting(True, flag="feed the token for everything beyond K hops")
    embeddings: bool = _setting(False, flag="add each node's embedding to the predictions")
    plain_sums: bool = False
    label_shells: bool = False
    label_walk_hops: int = _setting(2, (0, 32), "walk tokens of the training labels")
    label_folds: int = _setting(4, (2, 32))
    width: int | None = _setting(None, (8, 8192))
    layers: int = _setting(1, (1, 48))
    heads: int = _setting(8, (1, 128))
    classifier_layers: int = _setting(1, (1, 8))
    members: int = _setting(1, (1, 32))
    dropout: float = _setting(0.1, _RATE)
    input_dropout: float = _setting(0.25, _RATE)
    token_dropout: float = _setting(0.2, _RATE)
    label_smoothing: float = _setting(0.1, _RATE)
    learning_rate: float = _setting(2e-3, (1e-8, 1))
    weight_decay: float = _setting(0.05, (0, 10))
    weight_averaging: bool = True
    batch_size: int | None = _setting(None, (1, 2**20))
    patience: int = _setting(10, (1, 10**6))
    precision: Literal["auto", "float32"] = "auto"


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a command runs on. None of it changes the tokens or invalidates stored work."""

    workers: int | None = _setting(None, (1, 10**5), "processes at a time (default: what fits)")
    memory: str | None = _setting(None, flag="working memory a machine, such as 2GiB")
    device: Literal["auto", "cpu", "cuda"] = _setting("auto", flag="where the model runs")
    backend: Literal["numba", "cuda", "torch-sparse"] = _setting("numba", flag="what runs the hops")
    verbose: bool = _setting(False, flag="show Ray's own output")
    checkpoint_seconds: float = _setting(30.0, (0, 10**6))

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)


GROUPS = (TableOptions, TokenSettings, TrainSettings, Resources)
FIELDS: dict[str, Field[Any]] = {each.name: each for group in GROUPS for each in fields(group)}
SCORING = {"embeddings", *(each.name for each in (*fields(TableOptions), *fields(Resources)))}


@dataclass(frozen=True)
class Settings:
    tables: TableOptions
    tokens: TokenSettings
    train: TrainSettings
    resources: Resources
    chosen: dict[str, Any]  # what the user gave, the preset's name included

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """The defaults, overridden by the preset, then by the file `config`, then by the rest."""
        given = {name: value for name, value in given.items() if value is not None}
        chosen = {**_read_toml(given.pop("config", None)), **given}
        chosen = {name: _checked(name, value) for name, value in chosen.items()}
        values = {**PRESETS[chosen.get("preset", "default")], **chosen}
        groups: Any = [
            group(**{each.name: values[each.name] for each in fields(group) if each.name in values})
            for group in GROUPS
        ]
        settings = cls(groups[0], groups[1], groups[2], groups[3], chosen)
        if (settings.train.width or NARROW) % settings.train.heads:
            raise InputError("Give the setting width a multiple of the setting heads.")
        settings.resources.memory_bytes  # noqa: B018 (refuses a bad size now)
        return settings

    def over(self, earlier: Mapping[str, Any]) -> "Settings":
        """These choices on top of those that an earlier command `kept`."""
        return Settings.of(**{**earlier, **self.chosen})

    def for_scoring(self, saved: Mapping[str, Any]) -> "Settings":
        """A model's settings, with these choices of how to read a graph and what to run it on."""
        if fixed := [name for name in self.chosen if name not in SCORING]:
            raise InputError(f"The model fixes the setting {fixed[0]}, so leave it out.")
        return self.over({**saved, "embeddings": False})

    def kept(self) -> dict[str, Any]:
        """The choices that outlast a command: all but the resources."""
        passing = {each.name for each in fields(Resources)}
        return {name: value for name, value in self.chosen.items() if name not in passing}

    def everything(self) -> dict[str, Any]:
        preset = {"preset": self.chosen.get("preset", "default")}
        return preset | asdict(self.tables) | asdict(self.tokens) | asdict(self.train)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", text.strip().upper())
    if not match:
        raise InputError(f"Cannot read the memory size {text!r}. Write it as 2GiB or 500MB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))


def _read_toml(path: str | os.PathLike[str] | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
    return {name.replace("-", "_"): value for name, value in document.items()}


def kind_of(setting: Field[Any]) -> Any:
    """A setting's type, without the None that stands for "not given"."""
    return get_args(setting.type)[0] if isinstance(setting.type, UnionType) else setting.type


def _checked(name: str, value: Any) -> Any:
    """The value as its setting's type, or an error that says what is allowed."""
    if name == "preset":
        return _one_of(name, value, tuple(PRESETS))
    if name not in FIELDS:
        close = difflib.get_close_matches(name, FIELDS, n=1)
        raise InputError(f"There is no setting {name!r}." + "".join(f" Try {c}." for c in close))
    kind = kind_of(FIELDS[name])
    if get_origin(kind) is Literal:
        return _one_of(name, value, get_args(kind))
    if get_origin(kind) is tuple:
        return tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    if name == "split" and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    accepted = {int: Integral, float: Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        raise InputError(f"The setting {name} must be {wanted[kind]}, not {value!r}.")
    bounds = FIELDS[name].metadata.get("bounds")
    if bounds and not bounds[0] <= value <= bounds[1]:
        raise InputError(
            f"The setting {name} must be from {bounds[0]} to {bounds[1]}, not {value}."
        )
    return kind(value)


def _one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"The setting {name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
