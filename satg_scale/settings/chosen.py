"""One command's settings, from the defaults, a preset, a file and the arguments."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from datetime import timedelta
from typing import Any, Literal

from satg_scale.errors import InputError
from satg_scale.settings.fields import type_of, validated
from satg_scale.settings.groups import NARROW, Resources, TokenSettings, TrainSettings
from satg_scale.settings.presets import PRESETS
from satg_scale.settings.tables import TableOptions

GROUPS = (TableOptions, TokenSettings, TrainSettings, Resources)
FIELDS: dict[str, Field[Any]] = {each.name: each for group in GROUPS for each in fields(group)}
SCORING = {
    "embeddings",
    "pairs",
    "reasons",
    "top",
    "score",
    *(each.name for each in (*fields(TableOptions), *fields(Resources))),
}
TASK_OF_SETTING = {"pairs": "link", "top": "link", "link_type": "link", "clusters": "cluster"}
NEED_UNDATED_LABELS = ("diffusion_hops", "label_diffusion_hops", "smoothing_hops", "self_training")
NEED_LABELS = ("label_rounds", "length_token", "prune_tokens", "search", *NEED_UNDATED_LABELS)
NEED_TRANSFORMER = ("prune_tokens", "search")
# These are about one command's graph or output, and so a model does not pass them on.
_NOT_INHERITED = {"embeddings": False, "as_of": None, "accept_shift": (), "new_ids": False}
_REQUESTS = ("score", "reasons", "pairs", "top")  # These ask something of a model, once trained.


@dataclass(frozen=True)
class Settings:
    tables: TableOptions
    tokens: TokenSettings
    train: TrainSettings
    resources: Resources
    chosen: dict[str, Any]  # The user gave these, the preset's name included.

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """Override the defaults by the preset, then by the file `config`, then by the rest."""
        given = {name: value for name, value in given.items() if value is not None}
        chosen = {**_read_toml(given.pop("config", None)), **given}
        chosen = {name: checked(name, value) for name, value in chosen.items()}
        values = {**PRESETS[chosen.get("preset", "default")], **chosen}
        groups: Any = [
            group(**{each.name: values[each.name] for each in fields(group) if each.name in values})
            for group in GROUPS
        ]
        settings = cls(groups[0], groups[1], groups[2], groups[3], chosen)
        if (settings.train.width or NARROW) % settings.train.heads:
            raise InputError("Give the setting width a multiple of the setting heads.")
        settings.resources.memory_bytes  # noqa: B018 (This refuses a bad size now.)
        return settings

    def over(self, earlier: Mapping[str, Any]) -> "Settings":
        """Put these choices on top of an earlier command's, less those that they outdate."""
        outdated: list[str] = []
        earlier_task = earlier.get("task")
        if (task := self.chosen.get("task", earlier_task)) != earlier_task:
            outdated += TASK_OF_SETTING
            if "link" in (task, earlier_task):  # Links have other examples and another split.
                outdated += ["score", "split"]
            if task in ("link", "cluster"):
                outdated += ["head", *NEED_LABELS]
            if task == "cluster":
                outdated.append("refit")
        if self.chosen.get("head") == "trees":
            outdated += NEED_TRANSFORMER
        if "pairs" in self.chosen and earlier.get("top"):
            outdated += ["top", "score"]
        if "top" in self.chosen:
            outdated.append("pairs")
        still_valid = {name: value for name, value in earlier.items() if name not in outdated}
        return Settings.of(**still_valid | self.chosen)

    def for_scoring(self, saved: Mapping[str, Any]) -> "Settings":
        """Return a model's settings, with these choices of what to read, ask and run on."""
        if fixed := [name for name in self.chosen if name not in SCORING]:
            raise InputError(f"The model fixes the setting {fixed[0]}, so leave it out.")
        return self.over({**saved, **_NOT_INHERITED})

    def with_defaults(self, **defaults: Any) -> "Settings":
        """Apply automatic defaults. What the user or a preset chose stands."""
        defaults |= PRESETS[self.chosen.get("preset", "default")]
        return replace(Settings.of(**defaults | self.chosen), chosen=self.chosen)

    def automatic(self) -> dict[str, Any]:
        """Return the settings that an automatic default changed."""
        plain = Settings.of(**self.chosen).recorded()
        changed = {name: value for name, value in self.recorded().items() if value != plain[name]}
        return {name: value for name, value in changed.items() if name not in ("seed", "repeats")}

    def stored_choices(self) -> dict[str, Any]:
        """Return the choices that outlast a command, which are all but the resources."""
        resources = vars(self.resources)
        return {name: value for name, value in self.chosen.items() if name not in resources}

    def recorded(self) -> dict[str, Any]:
        """Return every setting that a run's results depend on."""
        preset = {"preset": self.chosen.get("preset", "default")}
        return preset | vars(self.tables) | vars(self.tokens) | vars(self.train)

    def model_settings(self) -> dict[str, Any]:
        """Return every setting that a trained model depends on."""
        return {name: value for name, value in self.recorded().items() if name not in _REQUESTS}


def _read_toml(path: str | os.PathLike[str] | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
    return {name.replace("-", "_"): value for name, value in document.items()}


def checked(name: str, value: Any) -> Any:
    if name == "preset":
        return validated(name, value, Literal[tuple(PRESETS)])
    if name not in FIELDS:
        close = difflib.get_close_matches(name, FIELDS, n=1)
        hint = f" Try {close[0]}." if close else ""
        raise InputError(f"There is no setting {name!r}.{hint}")
    if name in ("split", "label_column") and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name in ("as_of", "label_delay", "positive_class"):
        return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)
    return validated(name, value, type_of(FIELDS[name]), FIELDS[name].metadata.get("bounds"))
