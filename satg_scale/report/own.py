"""The tasks that have lines and a page of their own."""

from importlib import import_module
from typing import Any

_MODULES = {"link": "links", "cluster": "clusters"}


def own_report(record: dict[str, Any]) -> Any:
    """The module for a record's task, with `run`, `prediction` and `describe`; or None."""
    name = _MODULES.get(record.get("task", ""))
    return name and import_module(f"satg_scale.report.{name}")
