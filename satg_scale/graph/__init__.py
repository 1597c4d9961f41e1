"""The stored graph: its ids, relations and views, its examples, and their labels and split."""

from satg_scale.graph.dataset import Dataset
from satg_scale.graph.examples import Examples
from satg_scale.graph.ids import Ids
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.relation import Relation
from satg_scale.graph.relations import Path, Relations
from satg_scale.graph.split import Split
from satg_scale.graph.survey import Hop
from satg_scale.graph.view import View
from satg_scale.graph.visible_labels import LabelHistory, VisibleLabels
