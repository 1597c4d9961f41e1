"""An edge table's ends are evident, named by an option, or matched to a model's by name."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from cases import blocks, ratings, refusal, ring, weekly

import satg_scale
from satg_scale import cli
from satg_scale.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

QUICK = {"engine": "local", "epochs": 1}
ROWS = np.arange(120)


def size(**given):
    graph = satg_scale.plan(**given)["graph"]
    return graph["nodes"], graph["edges"]


def advice(message):
    """Return the first ends that a message proposes, as keywords."""
    words = shlex.split(message[message.index("--source-column") :].split(",")[0].rstrip("."))
    return {"source_column": words[1], "target_column": words[3]}


def without_header(table, path):
    table.to_csv(path, sep="\t", header=False, index=False)
    return path


def triples():
    ends = "/m/0e" + ring().astype(str)
    relations = [f"/rel/r{row % 4}" for row in ROWS]
    return pd.DataFrame({"head": ends["source"], "relation": relations, "tail": ends["target"]})


@pytest.mark.parametrize("names", [("txn_id", "payer", "payee"), ("a", "b", "c"), None])
def test_a_leading_row_number_is_not_taken_for_an_end(names, tmp_path):
    edges = blocks(600, 2)[0].reset_index()
    given = edges.set_axis(names, axis=1) if names else without_header(edges, tmp_path / "e.txt")
    ends = advice(refusal(edges=given))
    assert size(edges=given, **ends) == size(edges=edges[["source", "target"]])


def test_two_pairs_of_names_are_a_question():
    edges = ring().set_axis(["from_bank", "to_bank"], axis=1).assign(sender=ROWS, receiver=ROWS + 1)
    assert "'from_bank', 'to_bank', 'sender', 'receiver'" in refusal(edges=edges)


@pytest.mark.parametrize(
    "columns",
    [
        {"payer": "source", "payee": "target", "branch": ROWS % 9},
        {"node_1": "source", "node_2": "target", "other": ROWS % 9},
        {"amount": ROWS, "lender": "source", "borrower": "target", "share": ROWS / 7},
        {"from": "2024-01-01", "to": "2024-02-01", "payer": "source", "payee": "target"},
    ],
)
def test_evident_ends_need_no_option(columns):
    ends = ring()
    cells = {k: ends.get(v, v) if isinstance(v, str) else v for k, v in columns.items()}
    assert size(edges=pd.DataFrame(cells)) == (60, 120)


@pytest.mark.parametrize("more", [{"w": ROWS % 5}, {"w": ROWS / 7}, {"w": 1, "t": 10**9 + ROWS}])
def test_a_list_without_a_header_starts_with_its_ends(more, tmp_path):
    assert size(edges=without_header(ring().assign(**more), tmp_path / "e.txt")) == (60, 120)


def test_triples_under_their_usual_names_have_a_type_for_each_relation():
    plan = satg_scale.plan(edges=triples(), task="link")
    assert (plan["graph"]["nodes"], plan["graph"]["edges"], len(plan["relations"])) == (60, 120, 4)


@pytest.mark.parametrize("numbered", [False, True])
def test_triples_without_a_header_are_a_question(numbered, tmp_path):
    table = triples().replace(r"/m/0e|/rel/r", "", regex=True) if numbered else triples()
    given = {"edges": without_header(table, tmp_path / "train.txt"), "task": "link"}
    message = refusal(**given)
    assert "--source-column 'column 1' --target-column 'column 3'" in message
    assert "--edge-type-column 'column 2'" in message
    assert size(**given, target_column="column 3") == (60, 120)
    assert size(**given, edge_type_column="column 2") == (60, 120)


@pytest.mark.parametrize("ends", [("head", "tail"), ("p", "q")])
def test_columns_that_other_options_name_are_not_ends(ends):
    edges = ring().set_axis(ends, axis=1).assign(relation_type=ROWS % 4)
    edges.insert(0, "timestamp", 2000 + ROWS % 12)
    given = {"time_column": "timestamp", "edge_type_column": "relation_type"}
    assert size(edges=edges, **given) == (60, 120)


def test_ends_that_are_named_for_their_types_may_come_in_either_order():
    edges = {"file": ratings()[["item", "user"]], "source": "users", "target": "items"}
    plan = satg_scale.plan({"nodes": {"users": {}, "items": {}}, "edges": {"rated": edges}})
    assert plan["graph"]["node_types"] == {"users": 40, "items": 30}


@pytest.fixture(scope="module")
def payments(tmp_path_factory, quick_runs):
    """A directed model whose ends have names that say nothing of their order, and its scores."""
    edges, nodes = blocks(120, 2)
    edges, nodes = (
        edges.set_axis(["lender", "borrower"], axis=1),
        nodes.rename(columns={"id": "node_id"}),
    )
    out = tmp_path_factory.mktemp("payments")
    run = satg_scale.run(edges=edges, nodes=nodes, directed=True, out=out, **QUICK)

    def scores(edges, nodes=nodes, **options):
        found = satg_scale.predict(run, edges=edges, nodes=nodes, engine="local", **options)
        return found.predictions["p_1"].tolist()

    return run, edges, nodes, scores, scores(edges)


def test_a_later_graph_is_matched_by_the_names_of_its_ends(payments, tmp_path):
    run, edges, nodes, scores, expected = payments
    swapped = edges[["borrower", "lender"]]
    swapped.reset_index().to_csv(tmp_path / "later.csv", index=False)
    assert scores(tmp_path / "later.csv") == expected
    explained = [satg_scale.explain(run, "7", edges=e, nodes=nodes) for e in (edges, swapped)]
    assert explained[0] == explained[1]


def test_a_later_node_table_is_matched_by_the_name_of_its_ids(payments):
    _, edges, nodes, scores, expected = payments
    assert scores(edges, nodes.assign(id=nodes["node_id"].to_numpy()[::-1])) == expected


@pytest.mark.parametrize("names", [("this", "that"), ("column 1", "column 2")])
def test_a_later_graph_with_other_names_or_none_is_a_question(payments, names, tmp_path):
    _, edges, _, scores, expected = payments
    later = edges[["borrower", "lender"]].set_axis(names, axis=1)
    later.to_csv(tmp_path / "later.csv", index=False, header=names[0] == "this")
    with pytest.raises(InputError, match=r"from 'lender' to 'borrower'.*--source-column"):
        scores(tmp_path / "later.csv")
    ends = {"source_column": names[1], "target_column": names[0]}
    assert scores(tmp_path / "later.csv", **ends) == expected


def test_pairs_are_matched_by_the_names_of_the_ends(tmp_path):
    edges = ring().set_axis(["lender", "borrower"], axis=1)
    run = satg_scale.run(edges=edges, task="link", directed=True, out=tmp_path / "run", **QUICK)

    def source_of(text):
        (tmp_path / "pairs.csv").write_text(text)
        found = satg_scale.predict(run, edges=edges, pairs=tmp_path / "pairs.csv", engine="local")
        return found.predictions["source"].tolist()

    assert source_of("borrower,lender\n30,3\n") == [3]
    with pytest.raises(InputError, match="Head those two 'source', 'target'"):
        source_of("this,that\n30,3\n31,4\n")
    assert source_of("target,source\n30,3\n") == [3]


def with_non_links(name, no):
    others = pd.DataFrame({"source": range(60), "target": (np.arange(60) + 23) % 60, name: no})
    return pd.concat([ring().assign(**{name: 1}), others], ignore_index=True)


@pytest.mark.parametrize("name", ["label", "weight"])
def test_rows_of_zero_are_not_links(name):
    given = {"edges": with_non_links(name, 0), "task": "link"}
    message = refusal(**given)
    assert f"--weight-column {name}" in message and f"--exclude {name}" in message
    assert size(**given, weight_column=name) == (60, 120)
    assert size(**given, exclude=[name]) == (60, 180)


def test_a_store_that_was_read_for_another_task_does_not_pass_on_its_zeros(tmp_path):
    given = {"edges": with_non_links("weight", 0), "weight_column": "weight", "out": tmp_path}
    satg_scale.precompute(**given, engine="local")
    with pytest.raises(InputError, match="precompute with --task link"):
        satg_scale.train(tmp_path, task="link", **QUICK)
    satg_scale.precompute(**given, task="link", engine="local")
    assert satg_scale.train(tmp_path, task="link", **QUICK)["graph"]["edges"] == 120


def test_a_label_that_marks_no_negatives_is_no_question():
    assert "remove them" in refusal(edges=with_non_links("label", -1), task="link")
    assert size(edges=ring().assign(label=ROWS % 3), task="link") == (60, 120)
    assert size(edges=with_non_links("label", 0)) == (60, 180)


def test_unused_edge_columns_are_a_note_that_names_their_table():
    edges = {name: {"file": ring().assign(fee=ROWS / 7)} for name in ("paid", "called")}
    plan = satg_scale.plan({"nodes": {"user": {}}, "edges": edges})
    notes = [note for note in plan["notes"] if "not used: 'fee'" in note]
    assert not plan["warnings"] and "called" in notes[0] and "paid" in notes[1]


def test_labels_that_have_times_are_not_called_nodes(tmp_path, capsys):
    edges, labels = weekly(5)
    for name, table in {"edges": edges, "labels": labels}.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
    files = (
        f"--edges {tmp_path}/edges.parquet --labels {tmp_path}/labels.parquet --out {tmp_path}/r"
    )
    options = "--time-column time --label-time-column time --engine local --epochs 1"
    assert not cli.main(f"run {files} {options}".split())
    printed = "".join(capsys.readouterr())
    assert re.search(r"Trained on [\d,]+ labels", printed) and " nodes)" not in printed
    assert "held-out labels" in (tmp_path / "r" / "report.html").read_text()


@pytest.mark.parametrize("choice", ["add", "drop"])
def test_ids_that_match_no_node_are_neither_all_added_nor_all_dropped(choice):
    nodes = pd.DataFrame({"id": [f"{i:04}" for i in range(60)], "x": np.arange(60)[::-1] / 7})
    assert "such as '0', '1'" in refusal(edges=ring(), nodes=nodes, unknown_ids=choice)
    assert "--id-column key" in refusal(
        edges=ring(), nodes=nodes.assign(key=range(60)), unknown_ids=choice
    )
    some = nodes.assign(id=range(60))[:50]
    assert size(edges=ring(), nodes=some, unknown_ids=choice)[0] == {"add": 60, "drop": 50}[choice]


def test_dated_labels_whose_ids_match_no_edge_are_refused():
    edges, labels = weekly(5)
    given = {"edges": edges, "time_column": "time", "label_time_column": "time"}
    padded = labels.assign(id=labels["id"].map("{:04}".format))
    assert "write its ids as the edges do" in refusal(**given, labels=padded)
    assert size(**given, labels=labels)[0] == 300


def test_a_node_table_that_lists_two_spellings_of_a_number_is_a_question():
    edges = ring().astype({"target": float}).astype(str)
    nodes = pd.DataFrame({"id": pd.unique(edges.to_numpy().ravel())})
    assert "--column-type id=text" in refusal(edges=edges, nodes=nodes)
    assert size(edges=edges, nodes=nodes, column_type=["id=text"]) == (120, 120)
