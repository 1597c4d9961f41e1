"""report.html: a run on one page, which needs no other file, no network and no script."""

import json
import math
from typing import Any

from satg_scale.report.summary import METRIC_NAMES, timing
from satg_scale.report.terminal import duration, size

_LABELS = 47  # in the table, where a node has several


def render(metrics: dict[str, Any], diagnostics: dict[str, Any] | None) -> str:
    """Of a task with labels. `diagnostics` are absent when no node validates or tests."""
    from satg_scale.report import charts

    split = (diagnostics or {}).get("split")
    shown = (
        len(diagnostics["confusion"][0]) if diagnostics and "confusion" in diagnostics else _LABELS
    )
    figures = metrics[split] if split else {}
    classes = [each for each in figures.get("classes", ()) if each["nodes"] or each["predicted"]]
    listed = [name for name in METRIC_NAMES if name in figures]
    chosen = next(
        (n for n in ("r2", metrics["selection"]["metric"], *listed) if n in figures), None
    )
    return fill(
        "page.html",
        dict.fromkeys(["baseline", "trees", "suited", "repeats", "warnings", "periods"]) | metrics,
        split=split,
        boosted=metrics["settings"].get("head") == "trees",
        figures=figures,
        headline=chosen,
        listed=listed,
        timing=timing(metrics),
        largest=sorted(classes, key=lambda each: -each["nodes"])[:shown],
        present=len(classes),
        many=len(classes) > charts.FEW_CLASSES,
        charts=charts.draw(metrics, diagnostics),
    )


def fill(template: str, metrics: dict[str, Any], **values: Any) -> str:
    """A page that extends frame.html."""
    import jinja2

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
        "figure": lambda value: (
            f"{value:,.4f}" if not value or 1e-3 <= abs(value) < 1e3 else f"{value:,.4g}"
        ),
        "percent": "{:.1%}".format,
        "share": lambda value: f"{min(max(value, 0), 1):.1%}",
        "toml": lambda value: json.dumps(value, ensure_ascii=False),
    }
    return environment.get_template(template).render(
        metrics, log=math.log, names=METRIC_NAMES, **values
    )
