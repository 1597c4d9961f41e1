"""The page of drift that `predict` writes beside its scores, and its line on the terminal."""

from satg_scale.report import text
from satg_scale.report.page import fill_template
from satg_scale.report.text import Record

_MOST_DRAWN, _MOST_NAMED = 12, 5
_KINDS = {
    "node": "A column of the nodes",
    "edge": "A column of the edges",
    "history": "A column of the events",
    "degree": "The degrees",
    "score": "The scores",
}


def render_drift(drift: Record, name: str) -> str:
    values = {
        "name": name,
        "kinds": _KINDS,
        "most_drawn": _MOST_DRAWN,
        "verdict": drift_line(drift),
    }
    return fill_template("drift.html", drift | values)


def drift_line(drift: Record) -> str:
    if not (raised := drift["raised"]):
        if not drift["has_reference"]:
            return "No column's mean has moved. The model kept nothing else to compare with"
        return "Nothing has drifted since training"
    return f"Drifted since training: {text.some_ids(raised[:_MOST_NAMED], len(raised))}"
