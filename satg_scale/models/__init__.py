"""The models. Each is a `Head`, which takes rows of tokens and gives a task's outputs."""

from pkgutil import resolve_name

from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet

# Heads are imported on first use, because torch takes seconds.
_HEADS = {
    "transformer": "satg_scale.models.transformer.head:Transformer",
    "trees": "satg_scale.models.trees:Trees",
    "linear": "satg_scale.models.linear:Linear",
    "propagation": "satg_scale.models.readout:LabelPropagation",
    "smoothing": "satg_scale.models.readout:Readout",
    "centroids": "satg_scale.models.centroids:Centroids",
    "ensemble": "satg_scale.models.ensemble:Ensemble",
}


def head_class(kind: str) -> type[Head]:
    return resolve_name(_HEADS[kind])
