"""The templates of report.html, which needs no other file, no network and no script."""

import json
import math
from functools import cache
from typing import TYPE_CHECKING

from satg_scale.report.text import Record, duration, metric_name, size

if TYPE_CHECKING:
    import jinja2


def fill_template(name: str, values: Record) -> str:
    return _environment().get_template(name).render(values)


@cache
def _environment() -> "jinja2.Environment":
    """Return one environment for the process, so that each template is compiled once."""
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
        "metric_name": metric_name,
        "number": "{:,.0f}".format,
        "decimal": _decimal,
        "percent": "{:.1%}".format,
        "share": lambda value: f"{min(max(value, 0), 1):.1%}",
        "toml": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {
        "log": math.log,
        "split_names": {"valid": "validation", "test": "test"},
    }
    return environment


def _decimal(value: float, fixed: bool = False) -> str:
    """Give four decimals. Unless `fixed`, a very small or large value gets four digits instead."""
    if fixed or value == 0 or 1e-3 <= abs(value) < 1e3:
        return f"{value:z,.4f}"
    return f"{value:,.4g}"
