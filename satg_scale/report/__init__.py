"""The page of a run, and the lines that the commands print. Both are made from plain records."""

from satg_scale.report.base import Report
from satg_scale.report.clusters import ClusterReport
from satg_scale.report.drift import render_drift
from satg_scale.report.links import LinkReport
from satg_scale.report.nodes import NodeReport
from satg_scale.report.plan import describe_plan, describe_store
from satg_scale.report.review import describe_comparison, describe_evaluation
from satg_scale.report.text import Record

__all__ = [
    "describe_comparison",
    "describe_evaluation",
    "describe_explanation",
    "describe_plan",
    "describe_prediction",
    "describe_run",
    "describe_store",
    "render",
    "render_drift",
]

_BY_TASK: dict[str, Report] = {
    "classify": NodeReport(),
    "regress": NodeReport(),
    "multilabel": NodeReport(),
    "link": LinkReport(),
    "cluster": ClusterReport(),
}


def render(metrics: Record, diagnostics: Record | None = None) -> str:
    """Return report.html. The `diagnostics` are the numbers that its charts draw, if any."""
    return _report_for(metrics).render(metrics, diagnostics)


def describe_run(metrics: Record, folder: str) -> list[str]:
    return _report_for(metrics).describe_run(metrics, folder)


def describe_prediction(report: Record, path: str) -> list[str]:
    return _report_for(report).describe_prediction(report, path)


def describe_explanation(explanation: Record) -> list[str]:
    return _report_for(explanation).describe_explanation(explanation)


def _report_for(record: Record) -> Report:
    return _BY_TASK.get(record.get("task", ""), Report())
