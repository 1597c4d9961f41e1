"""One command's settings, from the defaults, a preset, a file and the arguments."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from datetime import timedelta
from typing import Any, Literal

from satg_scale.errors import InputError
from satg_scale.settings.fields import kind_of, validated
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
_OF_ONE_TASK = ("clusters", "link_type", "pairs", "top")
OF_LABELS = ("label_rounds", "length_token", "prune_tokens", "search")  # not of links or clusters
NOT_OF_TREES = ("prune_tokens", "search")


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
        chosen = {name: checked(name, value) for name, value in chosen.items()}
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
        if self.chosen.get("task", task := earlier.get("task")) != task:
            unlike = "link" in (task, self.chosen["task"])  # its nodes and its split are others
            dropped = (*_OF_ONE_TASK, *("score", "split") * unlike)
            dropped += ("head", *OF_LABELS) * (self.chosen["task"] in ("link", "cluster"))
            earlier = {name: each for name, each in earlier.items() if name not in dropped}
        if self.chosen.get("head") == "trees":
            earlier = {name: each for name, each in earlier.items() if name not in NOT_OF_TREES}
        return Settings.of(**{**earlier, **self.chosen})

    def for_scoring(self, saved: Mapping[str, Any]) -> "Settings":
        """A model's settings, with these choices of how to read a graph and what to run it on."""
        if fixed := [name for name in self.chosen if name not in SCORING]:
            raise InputError(f"The model fixes the setting {fixed[0]}, so leave it out.")
        return self.over(
            {
                **saved,
                "embeddings": False,
                "score": "all",
                "reasons": 0,
                "as_of": None,
                "pairs": None,
                "top": None,
            }
        )

    def defaulting(self, **defaults: Any) -> "Settings":
        """With other defaults, which the data calls for. What the user or a preset chose stands."""
        defaults |= PRESETS[self.chosen.get("preset", "default")]
        return replace(Settings.of(**defaults | self.chosen), chosen=self.chosen)

    def suited(self) -> dict[str, Any]:
        """The settings that the data decided."""
        plain = Settings.of(**self.chosen).everything()
        changed = (item for item in self.everything().items() if item[1] != plain.get(item[0]))
        return {name: value for name, value in changed if name not in ("seed", "repeats")}

    def kept(self) -> dict[str, Any]:
        """The choices that outlast a command: all but the resources."""
        passing = {each.name for each in fields(Resources)}
        return {name: value for name, value in self.chosen.items() if name not in passing}

    def everything(self) -> dict[str, Any]:
        preset = {"preset": self.chosen.get("preset", "default")}
        return preset | vars(self.tables) | vars(self.tokens) | vars(self.train)


def of_model(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a trained model depends on."""
    return {name: each for name, each in recorded.items() if name not in ("score", "reasons")}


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
        raise InputError(f"There is no setting {name!r}." + "".join(f" Try {c}." for c in close))
    if name in ("split", "label_column") and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name in ("as_of", "label_delay"):
        return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)
    return validated(name, value, kind_of(FIELDS[name]), FIELDS[name].metadata.get("bounds"))
