"""Accuracy on papers' abstracts, under each way of reading them. The splits are the same.

python -m bench.text DATA
"""

import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.results import DOCS, record, rewrite_table
from bench.runs import run
from satg_scale.datasets.choose import GraphArguments

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SEEDS = range(3)


def with_tf_idf(nodes):
    """The text replaced by a list column, with a number for each word that two papers have."""
    vectoriser = TfidfVectorizer(min_df=2, sublinear_tf=True, dtype=np.float32)
    matrix = vectoriser.fit_transform(nodes["text"].to_pylist()).toarray()
    rows = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return nodes.drop_columns("text").append_column("text", rows)


def measure(edges, nodes, **chosen):
    with tempfile.TemporaryDirectory() as out:
        runs = [
            run(GraphArguments(edges=edges, nodes=nodes), out, seed=seed, **chosen)
            for seed in SEEDS
        ]
    parts = {part: [each[part]["accuracy"] for each in runs] for part in ("valid", "test")}
    return parts | {"features": runs[0]["graph"]["features"]}


def row(name, figures):
    valid, test = (100 * np.array(figures[part]) for part in ("valid", "test"))
    spread = f"{test.mean():.1f} ± {test.std(ddof=1):.1f}"
    return [name, f"{figures['features']:,}", f"{valid.mean():.1f}", spread]


if __name__ == "__main__":
    edges = f"{sys.argv[1]}/cora_text/edges.parquet"
    nodes = pq.read_table(f"{sys.argv[1]}/cora_text/nodes.parquet")
    figures = {
        "A category": measure(edges, nodes, column_type="text=category"),
        "TF-IDF from scikit-learn": measure(edges, with_tf_idf(nodes)),
        "Hashed words (the default)": measure(edges, nodes),
        MODEL: measure(edges, nodes, text_model=MODEL),
    }
    record("text", figures)
    header = ["The abstract as", "Features", "Validation", "Test"]
    rewrite_table(DOCS / "text.md", header, *(row(*each) for each in figures.items()))
