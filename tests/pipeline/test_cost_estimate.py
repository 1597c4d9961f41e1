import re

import pytest
from graphs import communities, run_on

import satg_scale
from satg_scale import InputError
from satg_scale.engine import LocalEngine
from satg_scale.graph import Hop, ProblemSize
from satg_scale.pipeline.estimate import CostEstimate
from satg_scale.pipeline.kinds import kind_of
from satg_scale.report.plan import describe_costs, describe_plan
from satg_scale.settings import Settings
from satg_scale.store import chunk_rows_for


def huge(method="sketch", **chosen):
    """100 million nodes and 1.6 billion edges."""
    chunks = -(-(10**8) // chunk_rows_for(10**8, 128))
    hops = [Hop(1, "exact", 32, 6e9, 0, 0), Hop(2, method, 4e3, 8e11, 0.1, 0)]
    settings = Settings.of(hops=2, workers=8, **chosen)
    problem = ProblemSize(
        settings=settings,
        engine=LocalEngine(settings.resources),
        nodes=10**8,
        examples=10**8,
        features=128,
        entries=[32 * 10**8 // chunks] * chunks,
        edge_rows=16 * 10**8,
        classes=100,
        train=10**6,
        hops=hops,
    )
    return CostEstimate.of(kind_of("classify"), problem)


def test_a_plan_for_100_million_nodes_has_files_of_tens_of_megabytes():
    projection = huge(memory="64GiB")
    projection.check()
    total = describe_costs(projection.record())[-1]
    assert "token files of 20 MiB" in total
    assert re.search(r"peak disk \d{3}\.\d GiB, \d\d,\d{3} files", total)


def test_a_run_that_cannot_fit_is_refused_with_a_memory_that_would_do():
    with pytest.raises(InputError, match="Raise --memory") as refusal:
        huge(memory="2GiB").check()
    huge(memory=re.search(r"--memory to (\w+)", str(refusal.value))[1]).check()
    with pytest.raises(InputError, match="--shells sketch"):
        huge("exact", memory="12GiB").check()


def test_a_run_that_the_disk_cannot_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(CostEstimate, "disk", 2**60)
    with pytest.raises(InputError, match="disk has room for"):
        huge(memory="64GiB").check(str(tmp_path))


def test_too_little_memory_is_refused_before_anything_is_stored(tmp_path):
    with pytest.raises(InputError, match="Raise --memory") as refusal:
        run_on(tmp_path, *communities(100), memory="1MiB")
    assert not list(tmp_path.glob("*.zarr"))

    advised = re.search(r"--memory to (\w+)", str(refusal.value))[1]
    _, tight = run_on(tmp_path / "tight", *communities(100), memory=advised)
    assert tight.equals(run_on(tmp_path / "roomy", *communities(100))[1])


def test_exact_shells_that_would_take_long_say_how_long(monkeypatch):
    monkeypatch.setattr("satg_scale.tokens.operators.shell.sums._SEARCH_STEP_NS", 1e9)
    plan = satg_scale.plan(communities(300)[0], shells="exact")
    assert re.search(r"Exact shells will take about [\d.]+ h", "\n".join(describe_plan(plan)))


@pytest.mark.parametrize("chosen", [{}, {"preset": "best", "label_shells": True, "repeats": 2}])
def test_the_projected_disk_is_never_under(tmp_path, chosen):
    matrix, features, labels = communities(600, width=200)
    given = {"features": features, "labels": labels, "epochs": 1, "pe_rounds": 1, **chosen}
    satg_scale.run(matrix, tmp_path, **given)
    used = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert used < satg_scale.plan(matrix, **given)["projection"]["disk"] < 20 * used


def test_a_later_graph_is_warned_of_its_model_s_exact_shells(tmp_path, monkeypatch, capsys):
    matrix, features, labels = communities(100)
    run_on(tmp_path / "run", matrix, features, labels)
    monkeypatch.setattr("satg_scale.tokens.operators.shell.sums._SEARCH_STEP_NS", 1e9)
    capsys.readouterr()
    satg_scale.predict(tmp_path / "run", matrix, features=features)
    assert "Exact shells will take about" in capsys.readouterr().err


def test_a_large_graph_is_planned_from_a_sample_much_as_from_all_of_it(monkeypatch):
    given = {"source": "papers-like:20000", "score": "labelled", "shells": "sketch"}
    whole = satg_scale.plan(**given)
    monkeypatch.setattr("satg_scale.pipeline.plan._READ_EDGES", 0)
    monkeypatch.setattr("satg_scale.pipeline.plan.read_source", None)
    sampled = satg_scale.plan(**given)
    assert "estimated from the first edges" in "\n".join(describe_plan(sampled))
    assert sampled["classes"] == whole["classes"]
    assert sampled["graph"]["edges"] == whole["graph"]["edges"]  # they all fit in the sample
    for figure in ("seconds", "memory", "disk", "read"):
        assert sampled["projection"][figure] == pytest.approx(whole["projection"][figure], rel=0.2)


def test_a_sampled_plan_counts_classes_that_become_numbers(monkeypatch):
    monkeypatch.setattr("satg_scale.pipeline.plan._READ_EDGES", 0)
    matrix, features, labels = communities(100)
    (labelled,) = satg_scale.plan(matrix, features=features, labels=labels, task="regress")[
        "classes"
    ]
    assert labelled["train"] > labelled["valid"] > 0
    assert len(satg_scale.plan("demo", task="multilabel")["classes"]) > 1
