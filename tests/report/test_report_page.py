"""report.html: what it says, what its charts are drawn from, and what a browser makes of it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from report_helpers import BARE, HOSTILE, run, tables
from sklearn import metrics as sk

from satg_scale.datasets.choose import GraphArguments
from satg_scale.report import render
from satg_scale.settings import Settings
from satg_scale.store.verify import verify
from satg_scale.tasks.diagnostics import diagnose
from satg_scale.tasks.metrics import Outcomes, class_metrics

ALWAYS = {"headline", "loss", "shells", "stages", "attention", "chosen", "settings"}
EVALUATED = ALWAYS | {"confusion", "degree", "distance", "calibration", "classes", "metrics"}
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --dump-dom"""
PROBE = """<script id="probe">onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    loaded: performance.getEntriesByType("resource").map(each => each.name),
    links: all("*").flatMap(each => [...each.attributes])
      .filter(each => ["src", "href"].includes(each.localName)).map(each => each.value),
    foreign: all("script:not(#probe), img, link, iframe, object, embed").length,
    ticks: all("#confusion svg text").map(each => each.textContent),
    rows: all("#classes td:first-child").map(each => each.textContent),
    heights: all("svg").map(each => each.getBoundingClientRect().height),
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
}</script>"""


def groups(page):
    return set(re.findall(r'<section id="(\w+)"', page))


def guesses(nodes, classes):
    rng = np.random.default_rng(0)
    label, guess = rng.integers(classes, size=(2, nodes), dtype="i2")
    score = rng.random(nodes, "f4")
    outcomes = Outcomes(label, np.where(rng.random(nodes) < score, label, guess), score, score)
    return outcomes, (2 ** rng.uniform(-1, 20, nodes)).astype("i4")


def test_in_a_browser_nothing_is_loaded_and_class_names_stay_text(hostile, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH, so the page is not rendered")
    # Without its policy, the page has only its escaping to rely on.
    page, policies = re.subn('<meta http-equiv="Content-Security-Policy".*', PROBE, hostile.page)
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={tmp_path}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120)
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom.stdout, re.S)[1]))

    assert (policies, seen["loaded"], seen["foreign"]) == (1, [], 0)
    assert all(link.startswith(("#", "data:")) for link in seen["links"])
    assert sorted(seen["rows"]) == sorted(HOSTILE)
    assert {"<script>a…/script>", *HOSTILE[1:4], r"'\x1b[2J'"} <= set(seen["ticks"])
    assert len(seen["heights"]) == 5 and min(seen["heights"]) > 100 and seen["overflow"] <= 0


def test_the_page_shows_the_runs_figures(hostile):
    metrics, page = hostile.metrics, hostile.page
    assert groups(page) == EVALUATED | {"score"}
    for figures in metrics["test"], metrics["baseline"]["test"]:
        assert f"<b>{figures['accuracy']:.4f}</b>" in page
        assert "95% interval {:.4f} to {:.4f}".format(*figures["intervals"]["accuracy"]) in page
    assert f"<td>estimated</td><td>{metrics['hops'][-1]['count_error']:.1%}</td>" in page
    titles = [stage["title"] for stage in metrics["stages"].values()]
    assert all(f"<td>{name}</td>" in page for name in [*metrics["attention"], *titles])
    assert "synthetic" not in page and "structure-only" not in page


def test_two_classes_get_a_precision_recall_curve(rare):
    assert groups(rare.page) == EVALUATED | {"score", "curve"}
    assert f"<b>{rare.metrics['test']['average_precision']:.4f}</b>" in rare.page
    assert "<b>fraud" not in rare.page and "&lt;b&gt;fraud" in rare.page


def test_the_settings_on_the_page_are_a_config_file(hostile, tmp_path):
    text = html.unescape(re.search("<pre>(.*)</pre>", hostile.page, re.S)[1])
    (tmp_path / "run.toml").write_text(text)
    expected = hostile.settings.recorded() | hostile.metrics["suited"]
    assert Settings.of(config=tmp_path / "run.toml").recorded() == expected


def test_verify_covers_the_page(rare, tmp_path):
    copy = shutil.copytree(rare.out, tmp_path / "copy")
    (copy / "report.html").write_text(rare.page[:-10], encoding="utf-8")
    assert verify(str(copy))[1] == [f"{copy}/report.html is damaged."]


@pytest.mark.parametrize(
    ("split", "expected", "words"),
    [
        ("0.8,0,0.2", EVALUATED | {"warnings"}, "Test accuracy"),
        ("0.8,0.2,0", EVALUATED | {"score"}, "Validation accuracy"),
        ("1,0,0", ALWAYS | {"warnings"}, "Not evaluated"),
    ],
)
def test_a_split_may_be_empty(tmp_path, split, expected, words):
    page = run(tables(["a", "b", "c"]), tmp_path, split=split, **BARE).page
    assert groups(page) == expected
    assert words in page


def test_a_synthetic_graph_is_marked(hostile):
    graph = hostile.metrics["graph"] | {"synthetic": True}
    assert "<mark>synthetic</mark>" in render(hostile.metrics | {"graph": graph}, None)


def test_no_features_no_edges_and_two_seeds(tmp_path):
    given = GraphArguments(np.empty((2, 0), int), labels=np.arange(30) % 2)
    done = run(given, tmp_path, repeats=2, **BARE | {"pe_dim": 4})
    assert "baseline" not in done.metrics
    assert all(words in done.page for words in ("structure-only", "no edges", "Over 2 seeds"))


def test_the_page_is_small_at_a_million_nodes_and_a_thousand_classes(hostile):
    outcomes, degree = guesses(1_000_000, 1000)
    figures = class_metrics(outcomes, [f"{'a long name ' * 3}{i}" for i in range(1000)], None)
    diagnostics = {"split": "test"} | diagnose(outcomes, degree, None)
    page = render(hostile.metrics | {"test": figures}, diagnostics)
    assert len(page.encode()) < 200 * 1024 and "the 47 largest of 1,000" in page
    assert (
        diagnostics["confusion"][1].shape == (48, 48)
        and diagnostics["confusion"][1].sum() == 1_000_000
    )


def test_the_charts_numbers_equal_plain_counts():
    outcomes, degree = guesses(300, 2)
    label, predicted, score, _ = outcomes
    found = diagnose(outcomes, degree, 1)
    assert (found["confusion"][1] == sk.confusion_matrix(label, predicted)).all()

    bins = np.array([int(each).bit_length() for each in degree])
    accuracy = [sk.accuracy_score(label[bins == b], predicted[bins == b]) for b in np.unique(bins)]
    assert found["by_degree"][2] == pytest.approx(accuracy)

    tenths = np.minimum(score / score.max() * 10, 9).astype(int)
    for drawn, values in (found["calibration"][0], score), (found["calibration"][2], label):
        assert drawn == pytest.approx([values[tenths == k].mean() for k in range(10)])

    recall, precision = found["curve"]
    area = np.diff(recall, prepend=0) @ precision
    assert area == pytest.approx(sk.average_precision_score(label, score))
