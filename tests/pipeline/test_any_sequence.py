"""Any sequence of changed settings and inputs, run into one folder, ends as a fresh one would."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from stores import contents

import satg_scale
from satg_scale import InputError
from satg_scale.settings import Settings
from satg_scale.settings.chosen import FIELDS
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES, SEQUENCES = 60, 4
BASE = {"hops": 2, "pe_dim": 8, "pe_rounds": 1, "walk_hops": 1, "label_walk_hops": 1}
BASE |= {"epochs": 1, "width": 16, "exclude": ["other", "kind", "fold"]}
SAMPLES = {
    "id_column": "id",
    "label_column": "kind",
    "source_column": "via",
    "target_column": "by",
    "split_column": "fold",
    "exclude": ["other", "kind", "fold", "x"],
    "unknown_ids": "drop",
    "column_type": ["count=category"],
    "missing_value": ["2"],
    "edge_header": "yes",
    "text_encoding": "cp1252",
    "decimal": "point",
    "date_format": "%Y-%d-%m",
    "separator": ",",
    "hops": 1,
    "shells": "sketch",
    "sketch_size": 8,
    "walk_hops": 0,
    "pe_dim": 0,
    "pe_hops": 1,
    "pe_rounds": 2,
    "pe_temperature": 0.5,
    "scale_features": False,
    "token_seed": 1,
    "split": "splits.csv",
    "seed": 1,
    "repeats": 2,
    "epochs": 2,
    "metric": "macro_f1",
    "class_weights": True,
    "global_token": False,
    "baselines": False,
    "embeddings": True,
    "plain_sums": True,
    "label_shells": True,
    "label_walk_hops": 0,
    "label_folds": 2,
    "width": 32,
    "layers": 2,
    "heads": 2,
    "classifier_layers": 2,
    "members": 2,
    "dropout": 0.0,
    "input_dropout": 0.0,
    "token_dropout": 0.0,
    "label_smoothing": 0.0,
    "learning_rate": 0.01,
    "weight_decay": 0.0,
    "weight_averaging": False,
    "batch_size": 16,
    "patience": 1,
    "precision": "float32",
    "engine": "local",
    "workers": 1,
    "memory": "256MiB",
    "device": "cpu",
    "backend": "numba",
    "verbose": True,
    "checkpoint_seconds": 0.0,
    "score": "labelled",
    "keep_class": ["null"],
    "directed": True,
    "edge_column": ["amount"],
    "weight_column": "amount",
    "edge_type_column": "sort",
    "time_column": "when",
    "as_of": "15",
    "label_time_column": "count",
    "label_delay": "1",
    "static": True,
    "keep_column": ["x"],
    "quotes": False,
    "bipartite": "no",
    "snapshots": 3,
    "task": "multilabel",
    "reasons": 2,
    "panel": False,
    "panel_width": 32,
    "label_rounds": 0,
    "blend_trees": True,
    "head": "trees",
    "length_token": True,
    "prune_tokens": True,
    "search": True,
    "label_diffusion_hops": 2,
    "diffusion_hops": 3,
    "smoothing_hops": 3,
    "self_training": 1,
    "blend_baselines": True,
}
# These need others beside them, or a model, and their own tasks' tests change them in one folder.
APART = {"pairs", "top", "link_type", "clusters", "text_model", "positive_class"}
APART |= {"accept_shift", "new_ids", "edge_label_column", "outcome_column", "history_hops", "refit"}
NEEDS = {"as_of": {"time_column"}, "prune_tokens": {"panel"}}
TIMED = {"time_column", "label_time_column", "label_delay", "static"}
NEEDS |= dict.fromkeys(("label_time_column", "label_delay", "snapshots"), TIMED)
INPUTS = ("edges", "features", "labels", "splits")


def write_inputs(changed):
    """Synthetic tables in the working folder. Each part has two versions."""
    edges, features, labels, splits = (
        np.random.default_rng([number, name in changed]) for number, name in enumerate(INPUTS)
    )
    ids, parts = np.char.add("n", np.arange(NODES).astype(str)), ["train", "valid", "test"]
    ends = pd.DataFrame(
        edges.choice(ids, (3 * NODES, 4)), columns=["source", "target", "via", "by"]
    )
    ends[["amount", "sort", "when"]] = edges.integers([0, 0, -20], [9, 2, 20], (len(ends), 3))
    ends.to_csv("edges.csv", index=False)
    nodes = {"id": ids, "x": features.normal(size=NODES), "count": features.integers(4, size=NODES)}
    nodes |= {"day": [f"2024-0{a}-0{b}" for a, b in features.integers(1, 10, (NODES, 2))]}
    nodes |= {name: labels.choice(["a", "b", "c"], NODES) for name in ("label", "kind", "other")}
    pd.DataFrame(nodes | {"fold": splits.choice(parts, NODES)}).to_csv("nodes.csv", index=False)
    columns = {name: splits.choice(parts, NODES) for name in ("split", "fold")}
    pd.DataFrame({"id": ids, **columns}).to_csv("splits.csv", index=False)


def outcome(run, out, changed):
    """All that a user gets, but for timings; or the refusal."""
    write_inputs(changed)
    changed = changed.union(*(NEEDS.get(name, ()) for name in changed))
    settings = BASE | {name: SAMPLES[name] for name in changed if name in FIELDS}
    try:
        run(edges="edges.csv", nodes="nodes.csv", out=out, **settings)
    except InputError as refusal:
        return {"refusal": str(refusal)}
    assert verify(str(out))[1] == []
    found = contents(out)
    model = (f"model/{name}" for name in ("weights.safetensors", "trees.txt", "model.json"))
    for name in ("predictions.parquet", *model):
        found[name] = (out / name).read_bytes() if (out / name).exists() else None
    if (out / "metrics.json").exists():
        metrics = json.loads((out / "metrics.json").read_text())
        found |= {
            key: metrics.get(key) for key in ("valid", "test", "graph", "settings", "repeats")
        }
    return found


def follow(folder, steps):
    """Each step turns some changes on or off. Odd ones precompute first."""
    changed = set()
    for number, step in enumerate(steps):
        changed ^= set(step)
        if number % 2:
            outcome(satg_scale.precompute, folder / "kept", changed)
        kept = outcome(satg_scale.run, folder / "kept", changed)
        if number == 0:  # the folder was fresh
            first_changes, first = set(changed), kept
            continue
        if changed == first_changes:
            fresh = first
        else:
            fresh = outcome(satg_scale.run, folder / f"fresh{number}", changed)
        stale = sorted(name for name in kept | fresh if kept.get(name) != fresh.get(name))
        assert not stale, f"after {steps[: number + 1]}"


def test_every_setting_has_a_sample():
    assert not FIELDS.keys() - SAMPLES.keys() - APART


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_a_reused_folder_ends_as_a_fresh_one(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    timed = {"label_time_column", "label_delay", "snapshots"}  # they refuse a split file
    names = sorted(FIELDS.keys() & SAMPLES.keys() - timed)
    random.Random(0).shuffle(names)
    mine = [*names[seed::SEQUENCES], INPUTS[seed % len(INPUTS)]]
    rng, size = random.Random(seed), len(mine)
    on, off = rng.sample(mine, size), rng.sample(mine, size)
    follow(tmp_path, [[], *(order[i::2] for order in (on, off) for i in range(2))])


def test_so_does_its_store_after_each_change_alone(tmp_path, monkeypatch):
    """Among several changes, one that has a stage redone would hide one that fails to."""
    monkeypatch.chdir(tmp_path)
    settings = Settings.of()
    names = {*vars(settings.tables), *vars(settings.tokens), "split"} & SAMPLES.keys()
    plain = outcome(satg_scale.precompute, tmp_path / "plain", set())
    for name in (*sorted(names), *INPUTS):
        outcome(satg_scale.precompute, tmp_path / name, {name})
        assert outcome(satg_scale.precompute, tmp_path / name, set()) == plain, name


def test_times_come_and_go(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = [
        ["label_time_column"],
        ["snapshots", "directed"],
        ["labels"],
        ["label_time_column", "snapshots"],
    ]
    follow(tmp_path, steps)
    assert not [*(tmp_path / "kept").glob("*.s[0-9]*")]


def test_lengths_and_a_search_come_and_go(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = [["length_token", "search"], ["features"], ["labels"], ["length_token", "search"]]
    follow(tmp_path, steps)
    assert not [*(tmp_path / "kept").glob("lengths*")]


def test_a_split_file_and_then_its_column_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SAMPLES, "split_column", "split")  # which the node table lacks
    follow(tmp_path, [["split", "split_column"], ["split"]])


def test_fewer_repeats_on_other_inputs_verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for changed in ({"repeats"}, {"labels"}):
        outcome(satg_scale.run, tmp_path / "kept", changed)
    assert verify(str(tmp_path / "kept"))[1] == []
