"""The names that the manual shows, on which users' programs rely. More may be added freely."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import satg_scale
from satg_scale.cli import main

# The lists of names are text, which `missing` splits at the spaces.

GRAPH = "source edges nodes labels features"
# By function: its leading positional parameters, and its other keywords beside the settings.
FUNCTIONS = {
    "schema": ("path", ""),
    "plan": ("source", GRAPH),
    "precompute": ("source out", GRAPH),
    "train": ("store out", ""),
    "run": ("source out", GRAPH),
    "predict": ("model source out", f"{GRAPH} match_ids"),
    "explain": ("run node source", f"{GRAPH} match_ids"),
    "evaluate": ("predictions labels", ""),
    "compare": ("first second", "metric"),
}

# These settings have a flag, as well as a keyword and a TOML key.
TABLE_OPTIONS = """
    id_column label_column source_column target_column split_column exclude column_type text_model
    unknown_ids missing_value keep_class separator edge_header text_encoding decimal date_format
    edge_column weight_column edge_type_column time_column as_of label_time_column label_delay
    edge_label_column outcome_column
"""
TOKENS = "history_hops hops directed shells sketch_size walk_hops pe_dim pe_hops"
TRAINING = """
    preset task head clusters top pairs link_type reasons score split seed repeats epochs metric
    class_weights global_token embeddings label_walk_hops label_rounds search
    label_diffusion_hops diffusion_hops smoothing_hops self_training baselines refit
"""
RESOURCES = "config engine workers memory device backend verbose"
# These have no flag. Each is shown with a value that it takes.
FURTHER_SETTINGS = {
    "pe_rounds": 2,
    "pe_temperature": 0.5,
    "scale_features": False,
    "token_seed": 1,
    "snapshots": 4,
    "patience": 2,
    "label_shells": True,
    "label_folds": 3,
    "length_token": True,
    "prune_tokens": False,
    "plain_sums": False,
    "width": 16,
    "layers": 2,
    "heads": 2,
    "classifier_layers": 2,
    "members": 2,
    "panel": True,
    "panel_width": 16,
    "blend_trees": True,
    "blend_baselines": True,
    "dropout": 0.2,
    "input_dropout": 0.2,
    "token_dropout": 0.1,
    "label_smoothing": 0.0,
    "learning_rate": 0.01,
    "weight_decay": 0.01,
    "weight_averaging": False,
    "batch_size": 32,
    "precision": "float32",
    "checkpoint_seconds": 60,
}

READING = f"edges nodes labels {TABLE_OPTIONS}"
MODELLING = f"{TOKENS} {TRAINING} no_global_token"
FLAGS = {
    "plan": f"{READING} {MODELLING} {RESOURCES}",
    "precompute": f"out {READING} {MODELLING} {RESOURCES}",
    "run": f"out {READING} {MODELLING} {RESOURCES}",
    "train": f"out {MODELLING} {RESOURCES}",
    "predict": f"""out fail_on_drift match_ids score reasons embeddings top pairs {READING}
        {RESOURCES}""",
    "explain": f"json match_ids {READING}",
    "schema": "separator text_encoding date_format",
    "evaluate": "labels json require id_column label_column label_time_column positive_class",
    "compare": "json metric fail_unless_better",
    "verify": "",
    "generate": "out nodes",
}

FILES = "satg.json metrics.json predictions.parquet report.html model/model.json"
# In the keys of metrics.json, a dot leads into a dictionary, or into the first item of a list.
METRICS_OF_ANY_TASK = """
    task scored warnings settings versions graph.name graph.synthetic graph.nodes graph.features
    graph.edges graph.merged graph.self_loops graph.isolated graph.hubs
"""
METRICS_OF_LABELS = """
    train.nodes valid.nodes test.nodes test.loss test.intervals point_in_time attention suited
    baseline.valid baseline.test baseline.train_nodes baseline.features trees.test trees.values
    propagation.test by_degree.least by_degree.most by_distance.hops by_distance.propagation
    selection.metric training.workers training.device training.best_epoch
    training.history.train_loss training.history.valid_loss training.history.valid_score
    hops.hop hops.method hops.shell hops.operations hops.count_error hops.no_sample
    stages.shells.title stages.shells.seconds stages.shells.memory stages.shells.hosts
"""
# By task: the settings of a run, the further keys of its metrics, and its predictions' columns.
OUTPUTS = {
    "classify": (
        {"label_column": "kind", "reasons": 1, "embeddings": True, "repeats": 2, "panel": True},
        f"""{METRICS_OF_LABELS} test.accuracy test.macro_f1 test.roc_auc test.average_precision
        test.classes.class test.classes.nodes test.classes.predicted test.classes.precision
        test.classes.recall test.classes.f1 test.positive_class
        selection.temperature selection.positive_class
        selection.bias selection.threshold training.blend repeats.seeds repeats.test.accuracy.mean
        repeats.test.accuracy.std repeats.test.accuracy.values""",
        "id prediction split p_a p_b reasons embedding",
    ),
    "regress": (
        {"label_column": "size"},
        f"{METRICS_OF_LABELS} test.mae test.rmse test.r2 test.coverage selection.compressed",
        "id prediction lower upper split",
    ),
    "multilabel": (
        {"label_column": "tags"},
        f"{METRICS_OF_LABELS} test.micro_f1 test.macro_f1 test.roc_auc selection.thresholds",
        "id prediction split p_x p_y",
    ),
    "link": (
        {"top": 2},
        """test.roc_auc test.mrr test.hits_at_100 test.recall_at_k trees.test
        baselines.common_neighbours baselines.adamic_adar baselines.popularity""",
        "source target score rank",
    ),
    "cluster": (
        {"clusters": 2, "label_column": "kind"},
        "modularity nmi ari intervals baseline clusters",
        "id cluster",
    ),
}
METRICS_OF_A_BACKTEST = """
    periods.split periods.start time.edges_before time.undated_tables time.snapshots
    time.label_delay time.left_out backtest.static backtest.faults graph.node_types
"""
EXPLANATION = """
    id task split label prediction probability threshold.class threshold.probability degree
    classes.class classes.probability reasons.reason reasons.strength tokens.token tokens.weight
    tokens.change neighbours.class neighbours.nodes neighbours.ids
"""

NODES = np.arange(60)
EDGES = pd.DataFrame({"source": [*NODES, *NODES], "target": [*(NODES + 2) % 60, *(NODES + 4) % 60]})
TABLES = {
    "edges": EDGES,
    "nodes": pd.DataFrame(
        {
            "id": NODES,
            "age": NODES % 7 / 7,
            "size": NODES / 7,
            "kind": ["a", "b"] * 30,
            "tags": ["x|y", "x", "y"] * 20,
        }
    ),
}
BRIEF = {"engine": "local", "hops": 1, "pe_dim": 0, "width": 8, "heads": 2, "epochs": 1}


def holds(record, key):
    for part in key.split("."):
        if isinstance(record, list):
            record = record[0]
        if part not in record:
            return False
        record = record[part]
    return True


def missing(keys, record):
    return [key for key in keys.split() if not holds(record, key)]


def run_task(task):
    return satg_scale.run(task=task, **TABLES, **BRIEF, **OUTPUTS[task][0])


@pytest.fixture(scope="module")
def classified():
    return run_task("classify")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_functions_and_their_keywords(name):
    leading, keywords = FUNCTIONS[name]
    parameters = inspect.signature(getattr(satg_scale, name)).parameters
    assert list(parameters)[: len(leading.split())] == leading.split()
    assert not missing(keywords, parameters)


def test_the_errors():
    assert issubclass(satg_scale.InputError, satg_scale.SatgError)
    assert issubclass(satg_scale.StoreError, satg_scale.SatgError)


@pytest.mark.parametrize("command", FLAGS)
def test_the_commands_and_their_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = re.findall(r"(?:^  |, )--([a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert not set(FLAGS[command].split()) - {flag.replace("-", "_") for flag in shown}


def test_the_settings_without_a_flag():
    assert satg_scale.plan(**TABLES, label_column="kind", engine="local", **FURTHER_SETTINGS)
    with pytest.raises(satg_scale.InputError, match="no setting 'depth'"):
        satg_scale.plan(**TABLES, label_column="kind", engine="local", depth=2)


@pytest.mark.parametrize("task", OUTPUTS)
def test_the_files_metrics_and_columns_of_a_run(task, classified):
    result = classified if task == "classify" else run_task(task)
    _, keys, columns = OUTPUTS[task]
    assert isinstance(result, satg_scale.Result)
    assert not [name for name in FILES.split() if not Path(result.folder, name).is_file()]
    assert not missing(METRICS_OF_ANY_TASK + keys, result.metrics)
    assert result.metrics.keys() == json.loads(Path(result, "metrics.json").read_text()).keys()
    assert not missing(columns, result.predictions)


def test_what_types_and_times_add():
    labels = pd.DataFrame({"id": NODES, "label": NODES % 2, "day": NODES // 20 + 2})
    edges = EDGES.assign(day=EDGES.index % 4)
    typed = {
        "nodes": {"user": {"labels": labels, "label_time_column": "day"}, "item": {}},
        "edges": {"saw": {"file": edges, "source": "user", "target": "item", "time_column": "day"}},
    }
    backtest = satg_scale.run(typed, split="time:3,4", **BRIEF)
    assert not missing(METRICS_OF_A_BACKTEST, backtest.metrics)
    assert not missing("id type time", backtest.predictions)


def test_what_the_other_functions_return(classified):
    plan = satg_scale.plan(**TABLES, label_column="kind", engine="local")
    assert not missing(
        "graph task relations snapshots notes classes hops projection warnings", plan
    )

    tokens = satg_scale.open_tokens(classified)
    mean, count = tokens.shells([0, 1])
    assert mean.shape[:2] == count.shape == (2, 3)
    assert tokens.methods == ["exact"]
    assert tokens.description["graph"]["nodes"] == len(NODES)

    later = satg_scale.predict(classified, **TABLES, engine="local")
    assert not missing("nodes new_nodes shifted_columns drift.raised warnings", later.metrics)
    assert not missing("id prediction split p_a p_b new", later.predictions)

    assert not missing(EXPLANATION, satg_scale.explain(classified, 0))
