"""Each benchmark's latest figures, as JSON in bench/results/."""

import json
import os
import platform
import re
from pathlib import Path

import psutil

FOLDER = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores of {(names or [platform.machine()])[0]}, {memory:.0f} GiB"


def record(name, figures):
    def short(text):
        return float(f"{float(text):.4g}")

    rounded = json.loads(
        json.dumps({"hardware": hardware(), **figures}, default=float), parse_float=short
    )
    text = json.dumps(rounded, indent=1)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(text + "\n")
    print(text)


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def rewrite_table(page, header, *rows):
    """Replace the Markdown table whose first heading is this one's."""
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
    pattern = rf"^\| {re.escape(header[0])} \|.*\n(\|.*\n)*"
    page.write_text(re.sub(pattern, table, page.read_text(), count=1, flags=re.MULTILINE))
