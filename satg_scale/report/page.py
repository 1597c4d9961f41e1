"""report.html: a run on one page, which needs no other file, no network and no script."""

import json
import math
from typing import Any

from satg_scale.report.summary import METRIC_NAMES
from satg_scale.report.terminal import duration, size


def render(metrics: dict[str, Any], diagnostics: dict[str, Any] | None) -> str:
    """`diagnostics` are absent when no node validates or tests."""
    import jinja2

    from satg_scale.report import charts

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("satg_scale.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": size,
        "duration": duration,
        "number": "{:,.0f}".format,
        "figure": "{:.4f}".format,
        "percent": "{:.1%}".format,
        "toml": lambda value: json.dumps(value, ensure_ascii=False),
    }
    split = (diagnostics or {}).get("split")
    shown = len(diagnostics["confusion"][0]) if diagnostics else 0
    figures = metrics[split] if split else {}
    classes = [each for each in figures.get("classes", ()) if each["nodes"] or each["predicted"]]
    chosen = metrics["selection"]["metric"]
    return environment.get_template("page.html").render(
        {"baseline": None, "repeats": None, "warnings": None, **metrics},
        split=split,
        figures=figures,
        headline=chosen if chosen in figures else "accuracy",
        names=METRIC_NAMES,
        log=math.log,
        largest=sorted(classes, key=lambda each: -each["nodes"])[:shown],
        present=len(classes),
        many=len(classes) > charts.FEW_CLASSES,
        charts=charts.draw(metrics, diagnostics),
    )
