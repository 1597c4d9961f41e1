"""A run's warnings head its page, as text."""

import json

from report_helpers import run, tables

from satg_scale.report.page import render


def test_warnings_come_first_and_are_escaped(local, tmp_path):
    run(local, tables(["a", "b"]), tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    page = render(metrics | {"warnings": ["<b>odd</b>"]}, None)
    assert page.index("<li>&lt;b&gt;odd") < page.index('id="headline"')
    assert 'id="warnings"' not in render(metrics | {"warnings": []}, None)
