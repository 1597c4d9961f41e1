"""The same model on a node's own features and nothing else: what a run's accuracy should beat.

python -m bench.features_alone SOURCE
"""

import sys
import tempfile

from bench.results import record
from bench.runs import OWN_TOKEN_ONLY, run
from satg_scale.datasets.choose import GraphArguments

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        metrics = run(GraphArguments(sys.argv[1]), out, pe_dim=0, **OWN_TOKEN_ONLY)
    record("features-alone", {"test_accuracy": metrics["test"]["accuracy"]})
