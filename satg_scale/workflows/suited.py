"""The defaults that follow from the data."""

from typing import Any

from satg_scale.settings import Settings
from satg_scale.settings.groups import FEW_COLUMNS
from satg_scale.sources.base import Facts


def suited(settings: Settings, facts: Facts, task: str = "classify") -> Settings:
    """Classes on an undirected graph keep the settings' own defaults."""
    defaults: dict[str, Any] = {}
    plain = facts.scheme is None and not settings.tokens.directed and task == "classify"
    if not (plain or settings.train.plain_sums or settings.train.task in ("link", "cluster")):
        defaults["panel"] = True
        if len(facts.features) <= FEW_COLUMNS:  # each column counts, and none stands in for another
            defaults |= {"input_dropout": 0.0, "token_dropout": 0.05}
    if facts.timed:  # these are of the whole graph, which a label with a time may not see
        defaults |= {"pe_dim": 0, "global_token": False}
    return settings.defaulting(**defaults)
