"""What is predicted: targets, loss, metrics, calibration and output columns."""

from satg_scale.tasks.base import Task
from satg_scale.tasks.classification import Classification
