"""What is predicted: targets, loss, metrics, calibration and output columns."""

from typing import Any

from satg_scale.tasks.base import LabelTask, Task
from satg_scale.tasks.classification import Classification
from satg_scale.tasks.clustering import Clustering
from satg_scale.tasks.link import Link
from satg_scale.tasks.multilabel import Multilabel
from satg_scale.tasks.regression import Regression

# These are the choices of --task.
TASKS: dict[str, Any] = {
    task.name: task for task in (Classification, Regression, Multilabel, Link, Clustering)
}
