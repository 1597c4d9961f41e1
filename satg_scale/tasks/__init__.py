"""What is predicted: targets, loss, metrics, calibration and output columns."""

from satg_scale.tasks.base import Task
from satg_scale.tasks.classification import Classification
from satg_scale.tasks.multilabel import Multilabel
from satg_scale.tasks.regression import Regression

# Those that learn from the labels of nodes.
TASKS: dict[str, type[Classification | Regression | Multilabel]] = {
    task.name: task for task in (Classification, Regression, Multilabel)
}
