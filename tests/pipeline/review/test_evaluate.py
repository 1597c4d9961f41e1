import json

import link_helpers
import numpy as np
import pandas as pd
import pytest
from cases import weekly
from histories import run
from sklearn import metrics as oracle

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")
TASKS = ["classify", "binary", "regress", "multilabel"]


def assert_same_figures(found, expected):
    assert expected["intervals"].keys() == found["intervals"].keys()
    for name, interval in expected["intervals"].items():
        assert found[name] == pytest.approx(expected[name], abs=1e-5), name
        assert found["intervals"][name] == pytest.approx(interval, abs=1e-4), name


def by_scikit_learn(task, rows):
    label, called = rows["label"], rows["prediction"]
    if task == "regress":
        return {
            "mae": oracle.mean_absolute_error(label, called),
            "r2": oracle.r2_score(label, called),
        }
    if task == "multilabel":
        true, called = label.str.get_dummies(), called.str.join("|").str.get_dummies()
        called = called.reindex(columns=true.columns, fill_value=0)
        return {
            f"{kind}_f1": oracle.f1_score(true, called, average=kind) for kind in ("micro", "macro")
        }
    figures = {"accuracy": oracle.accuracy_score(label, called)}
    figures["macro_f1"] = oracle.f1_score(label, called, average="macro")
    if task == "binary":
        figures["roc_auc"] = oracle.roc_auc_score(label, rows["p_True"])
        figures["average_precision"] = oracle.average_precision_score(label, rows["p_True"])
    return figures


@pytest.mark.parametrize("task", TASKS)
def test_a_runs_test_rows_give_its_figures_and_those_of_scikit_learn(run_of, task):
    result, labels = run_of(task)
    found = satg_scale.evaluate(result, labels)
    assert_same_figures(found, result.metrics["test"])
    assert found["seen_in_training"] == 300 - found["nodes"]
    rows = result.predictions.query("split == 'test'").merge(labels, on="id")
    for name, value in by_scikit_learn(task, rows).items():
        assert found[name] == pytest.approx(value, abs=1e-5), name


@pytest.mark.parametrize("task", TASKS)
def test_a_csv_file_and_a_frame_of_scores_give_the_same(run_of, graph, task, tmp_path):
    result, labels = run_of(task)
    out = tmp_path / "scores.csv"
    satg_scale.predict(result, out=out, edges=graph[0], nodes=graph[1][["id", "x"]])
    tested = labels[labels["id"].isin(result.predictions.query("split == 'test'")["id"])]
    for scores in (out, result.predictions):
        assert_same_figures(satg_scale.evaluate(scores, tested), result.metrics["test"])


def test_unmatched_rows_are_counted_and_a_requirement_sets_the_status(run_of, tmp_path, capsys):
    result, labels = run_of("regress")
    tested = labels[labels["id"].isin(result.predictions.query("split == 'test'")["id"])]
    pd.concat([tested[5:], tested[:2].assign(id=[900, 901])]).to_csv(
        tmp_path / "l.csv", index=False
    )
    command = ["evaluate", result.folder, "--labels", str(tmp_path / "l.csv")]
    assert main([*command, "--json", "--require", "mae=100"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["labels_without_score"], found["scores_without_label"]) == (2, 5)
    assert [main([*command, "--require", each]) for each in ("mae=0", "r2=1", "auc=1")] == [3, 3, 2]


def test_a_backtest_is_matched_by_time_and_cut_into_periods():
    edges, labels = weekly()
    times = {"time_column": "time", "label_time_column": "time", "label_delay": "0"}
    result = run(None, edges=edges, labels=labels, snapshots=0, baselines=False, **times)
    found = satg_scale.evaluate(result, labels)
    assert_same_figures(found, result.metrics["test"])
    expected = [each for each in result.metrics["periods"] if each.pop("split") == "test"]
    assert [each["start"] for each in found["periods"]] == [each["start"] for each in expected]
    assert len(expected) == 2


def test_a_target_makes_its_labels_and_its_fitted_times_are_refused(tmp_path):
    orders = weekly(30)[0].rename(columns={"target": "who"})[["who", "time", "amount"]]
    orders["time"] = pd.to_datetime(orders["time"], unit="s")
    target = {"for_each": "people", "from": "orders", "value": "sum(amount) > 300"}

    def tables(rows):
        table = {"file": rows, "references": {"who": "people"}, "time_column": "time"}
        asked = target | {"horizon": "7d", "otherwise": False}
        return {"tables": {"people": {}, "orders": table}, "target": asked}

    past, out = orders[orders["time"] < "2024-07-01"], tmp_path / "week.csv"
    result = run(None, source=tables(past), head="trees", baselines=False)
    assert_same_figures(satg_scale.evaluate(result, tables(past)), result.metrics["test"])
    assert satg_scale.predict(result, tables(past), out)["drift"]["scores"][0]["rows"] == 300
    with pytest.raises(InputError, match="once it is over"):
        satg_scale.evaluate(out, tables(past))

    scores, now = pd.read_csv(out), past["time"].max()
    window = orders[orders["time"].between(now, now + pd.Timedelta("7D"), inclusive="right")]
    true = scores["id"].map(window.groupby("who")["amount"].sum()) > 300
    for given in (out, scores.assign(rank=1)):
        found = satg_scale.evaluate(given, tables(orders))
        assert found["roc_auc"] == pytest.approx(oracle.roc_auc_score(true, scores["p_True"]))

    satg_scale.predict(result, tables(past), out, as_of="2024-02-05")
    with pytest.raises(InputError, match="fitted on"):
        satg_scale.evaluate(out, tables(orders))


def test_the_positive_class_does_not_follow_the_labels():
    chance = np.linspace(0.01, 0.6, 100)
    scores = pd.DataFrame({"id": range(100), "prediction": "stays", "p_goes": chance})
    labels = scores[["id"]].assign(label=np.where(scores["id"] % 3, "stays", "goes"))
    for given in (labels, labels[(labels["label"] == "goes") | (labels["id"] < 10)]):
        found = satg_scale.evaluate(scores.assign(p_stays=1 - chance), given)
        assert found["positive_class"] == "goes"


def test_links_give_the_runs_figures_and_recommendations_their_recall(tmp_path):
    edges = link_helpers.ends(link_helpers.circles())
    result = link_helpers.run(edges, tmp_path, baselines=False)
    links = result.predictions[: result.metrics["test"]["links"]]
    found = satg_scale.evaluate(result, links[["source", "target"]][::-1])
    assert_same_figures(found, result.metrics["test"])
    is_link = result.predictions.index < len(links)
    assert found["roc_auc"] == pytest.approx(
        oracle.roc_auc_score(is_link, result.predictions["score"])
    )

    best = satg_scale.predict(result, edges=edges, top=3).predictions
    later = link_helpers.ends(link_helpers.circles(each=1, seed=1))
    made = pd.DataFrame(list(link_helpers.both_ways(later)), columns=["source", "target"])
    hits = made.merge(best, how="left", on=["source", "target"])["rank"].notna()
    recall = hits.groupby(made["source"]).mean().mean()
    assert satg_scale.evaluate(best, later)["recall_at_k"] == pytest.approx(recall) and recall > 0


def test_clusters_give_the_runs_figures(graph):
    edges, nodes = graph
    labels = nodes[["id", "kind"]].set_axis(["id", "label"], axis=1)
    result = run(
        None, edges=edges, nodes=nodes[["id", "x"]], labels=labels, task="cluster", clusters=3
    )
    found, rows = satg_scale.evaluate(result, labels), result.predictions.merge(labels, on="id")
    assert (found["nmi"], found["ari"]) == pytest.approx(
        (result.metrics["nmi"], result.metrics["ari"])
    )
    assert found["ari"] == pytest.approx(oracle.adjusted_rand_score(rows["label"], rows["cluster"]))


def test_bad_input_is_refused(run_of, graph, tmp_path):
    (result, labels), (numbers, sizes) = run_of("classify"), run_of("regress")
    satg_scale.precompute(edges=graph[0], out=tmp_path, hops=1, pe_rounds=1)
    twice = pd.concat([labels, labels[:1].assign(label="c")])
    for scores, given, message in (
        (result, sizes, "not trained on"),
        (numbers, labels, "number"),
        (result, labels.assign(id=np.arange(300) + 1000), "No label .* matches"),
        (result, twice, "two labels"),
        (tmp_path, labels, "no finished run"),
        (labels, labels, "does not hold predictions"),
    ):
        with pytest.raises(InputError, match=message):
            satg_scale.evaluate(scores, given)
