"""What the report gives every task, even one that it has never heard of."""

import subprocess
import sys

import pytest

from satg_scale import report


@pytest.fixture
def toy(rare):
    """The least that metrics.json can hold, with a metric that the report has no title for."""
    common = {key: rare.metrics[key] for key in ("graph", "hops", "stages", "settings", "versions")}
    return common | {
        "task": "toy",
        "selection": {"metric": "<luck>"},
        "valid": {"<luck>": 0.5, "intervals": {"<luck>": [0.4, 0.6]}},
        "test": {"nodes": 70, "<luck>": 0.75, "intervals": {"<luck>": [0.7, 0.8]}},
        "training": {"workers": 1, "device": "cpu"},
    }


def test_an_unknown_task_gets_a_plain_page(toy, rare):
    page = report.render(toy, None)
    assert "<h2>Test &lt;luck&gt;</h2>\n<b>0.7500</b>" in page and "<luck>" not in page
    assert "0.5000 <small>0.4000 to 0.6000</small>" in page
    assert "Not evaluated" in report.render(toy | {"valid": {}, "test": {"nodes": 0}}, None)

    page = report.render(rare.metrics | {"task": "toy"}, {"split": "test", "anything": 1})
    assert "test, baseline" in page and 'id="training"' in page


def test_an_unknown_task_gets_plain_lines(toy):
    assert report.describe_run(toy, "runs/toy")[2:4] == [
        "  valid <luck> 0.5000 (95%: 0.4000 to 0.6000)",
        "  test  <luck> 0.7500 (95%: 0.7000 to 0.8000; 70 nodes)",
    ]
    scored = {"task": "toy", "nodes": 9, "new_nodes": 2, "shifted_columns": {}, "warnings": []}
    assert report.describe_prediction(scored, "a.csv") == ["Scored 9 nodes, 2 new, into a.csv"]
    explanation = {"task": "toy", "id": "a\x1b", "prediction": 3, "tokens": []}
    assert report.describe_explanation(explanation) == [
        r"Node 'a\x1b'",
        "  task: 'toy'",
        "  prediction: 3",
    ]


def test_warnings_come_first_and_are_escaped(toy):
    page = report.render(toy | {"warnings": ["<b>odd</b>"]}, None)
    assert page.index("<li>&lt;b&gt;odd") < page.index('id="headline"')
    assert 'id="warnings"' not in report.render(toy | {"warnings": []}, None)


def test_importing_the_report_loads_nothing_that_only_a_page_needs():
    code = "import sys, satg_scale.report; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
