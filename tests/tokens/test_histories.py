"""History tokens against plain SQL, and against rows that an example must not see."""

import numpy as np
import pandas as pd
import pytest
from databases import BRIEF, Oracle, history_tokens, random_database, source_of
from histories import history, reviews

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")

SPLIT = "time:24,32"


def run(tables, question, delay=3, **settings):
    return satg_scale.run(source_of(tables, question, delay), split=SPLIT, **BRIEF | settings)


@pytest.mark.parametrize(
    ("seed", "question", "delay"),
    [(0, "labels", 3), (1, "labels", 0), (2, "rows", 3), (3, "rows", 0)],
)
def test_every_token_is_what_plain_sql_gives(seed, question, delay):
    tables = random_database(seed)
    result = run(tables, question, delay)
    recipe, tokens = history_tokens(result)
    examples = result.predictions[["id", "time"]].rename_axis("n").reset_index()
    oracle = Oracle(tables, recipe, examples)
    for group, values in tokens:
        expected = oracle.token(group["route"])
        assert np.abs(expected).max() > 0.1, group["tokens"]
        np.testing.assert_allclose(
            values, expected, rtol=2e-3, atol=2e-3, err_msg=group["tokens"][0]
        )
    routes = [group["route"] for group, _ in tokens]
    assert any(route["via"] and route["logs"] for route in routes)
    assert any(route["partner"] for route in routes) == (question == "rows")
    assert any(group["signal"] == "labels" for group, _ in tokens) == (question == "labels")


@pytest.mark.parametrize("question", ["labels", "rows", "target"])
def test_row_order_memory_and_parts_change_no_bit(question, monkeypatch):
    tables = random_database(4, rows=900, people=60)
    first = run(tables, question, workers=1)
    monkeypatch.setattr("satg_scale.graph.events.PART_EVENTS", 128)
    monkeypatch.setattr("satg_scale.tokens.operators.history.lookups.BATCH", 50)
    monkeypatch.setattr("satg_scale.engine.stage._SPILL_BYTES", 4096)
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    second = run(shuffled, question, workers=2, memory="512MiB")
    for (_, one), (_, other) in zip(
        history_tokens(first)[1], history_tokens(second)[1], strict=True
    ):
        assert one.tobytes() == other.tobytes()
    assert first.predictions.equals(second.predictions)


def with_another_future(tables, time, remove):
    """Change or remove every row from that time on, apart from the examples at just that time."""
    other, changed = random_database(99, rows=600), dict(tables)
    for name in ("payments", "visits", "labels"):
        table, later = tables[name], other[name].query("time >= @time")
        kept = table.query("time < @time")
        if name == "payments":
            kept, later = table.query("time <= @time"), later.eval("id = id + 1000")
            is_own = kept["time"] == time
            kept = kept.assign(refund=kept["refund"] + 9 * is_own, bad=kept["bad"] ^ is_own)
            later = later.eval("amount = amount * 1000")
        elif name == "labels":
            kept = table.query("time <= @time").eval("label = (label + (time == @time)) % 2")
            later = later.query("time > @time")
        # One late row stays, so that the data still runs past the example's window.
        changed[name] = pd.concat([kept, later.nlargest(1, "time") if remove else later])
    new_shops = pd.DataFrame({"id": range(300, 400), "opened": time, "size": 10**6})
    return changed | {"shops": pd.concat([tables["shops"], new_shops])}


@pytest.mark.parametrize("remove", [False, True])
@pytest.mark.parametrize("question", ["labels", "rows", "target"])
def test_rows_from_an_examples_time_on_change_none_of_its_tokens(question, remove):
    tables, time = random_database(5, rows=300), 32
    results = [run(each, question) for each in (tables, with_another_future(tables, time, remove))]
    rows = [each.predictions.query(f"time <= {time} and id < 1000") for each in results]
    assert (rows[0]["time"] == time).any()
    for (group, one), (_, other) in zip(
        *(history_tokens(each)[1] for each in results), strict=True
    ):
        assert one[rows[0].index].tobytes() == other[rows[1].index].tobytes(), group["tokens"]
    if question != "target":  # Its last validation window ends with the rows at that very time.
        pd.testing.assert_frame_equal(
            *(each.reset_index(drop=True) for each in rows), check_exact=True
        )


def test_an_undirected_edge_counts_alike_at_both_ends():
    edges, labels = history(0, 30, 400)[0], reviews(0, 30, range(5, 100, 3))
    swapped = edges.copy()
    swapped.loc[::2, ["source", "target"]] = edges.loc[::2, ["target", "source"]].to_numpy()
    given = {"labels": labels, "time_column": "time", "label_time_column": "time", **BRIEF}
    given |= {
        "edge_column": "amount",
        "edge_type_column": "kind",
        "nodes": history(0, 30)[1],
        "static": True,
    }
    results = [satg_scale.run(edges=table, **given) for table in (edges, swapped)]
    one, other = (history_tokens(result)[1] for result in results)
    assert [values.tobytes() for _, values in one] == [values.tobytes() for _, values in other]

    group, values = next(each for each in one if each[0]["tokens"] == ["a"])
    ends = edges.query("kind == 'a'").melt("time", ["source", "target"])
    examples = results[0].predictions.itertuples()
    counts = [((ends["value"] == row.id) & (ends["time"] < row.time)).sum() for row in examples]
    spans = len(group["route"]["logs"][0]["lasts"]) + len(group["route"]["logs"][0]["windows"])
    assert np.expm1(2 * values[:, 3 * spans].astype(float)).round().tolist() == counts


@pytest.mark.usefixtures("ray")
def test_ray_tasks_give_the_same_tokens():
    tables = random_database(6, rows=600, people=40)
    local, on_ray = (
        history_tokens(run(tables, "rows", engine=name))[1] for name in ("local", "ray")
    )
    assert [values.tobytes() for _, values in local] == [values.tobytes() for _, values in on_ray]
