"""Are the tokens those of the last release to the byte, and what is the accuracy of each?

python -m bench.agreement CORA PRODUCTS_LIKE
"""

import json
import sys
import tempfile
from pathlib import Path

from bench.release import RELEASE, ROOT, checkout, satg
from bench.results import record

STAGES = ("encodings", "shells", "walks", "label-walks")


def run(tree, source, *options):
    with tempfile.TemporaryDirectory() as out:
        satg(tree, "run", source, "--out", out, "--workers", 1, *options)
        paths = [path for name in STAGES for path in Path(out, f"{name}.zarr").glob("*/c/**/*")]
        tokens = {str(p.relative_to(out)): hash(p.read_bytes()) for p in paths if p.is_file()}
        metrics = json.loads(Path(out, "metrics.json").read_text())
    return tokens, metrics.get("repeats", metrics)["test"]["accuracy"]


def compare(source, *options):
    (tokens, now), (expected, then) = (
        run(tree, Path(source).resolve(), *options) for tree in (ROOT, checkout())
    )
    return {"files": len(expected), "same_tokens": tokens == expected, "now": now, RELEASE: then}


if __name__ == "__main__":
    cora, products = sys.argv[1:]
    record(
        "agreement",
        {"cora": compare(cora, "--repeats", 3), "products-like": compare(products, "--epochs", 2)},
    )
