import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from text_helpers import LEAN, MODEL, papers, read, ring, table

import satg_scale as satg
from satg_scale.data.encoders import text_model
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, texts
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")


@pytest.fixture
def embedded(oracle, monkeypatch):
    """The texts that the real model is given by this process's tasks."""
    seen = []

    def watched(loaded, given, device):
        seen.extend(given)
        return text_model.embed(loaded, given, device)

    monkeypatch.setattr(texts, "embed", watched)
    return seen


@pytest.fixture(scope="module")
def trained(oracle, quick_runs, tmp_path_factory):
    """A run whose text model was a folder, which has moved since."""
    folder = tmp_path_factory.mktemp("trained")
    oracle.save(str(folder / "mini"), create_model_card=False)
    chosen = {"text_model": folder / "mini", "epochs": 5, **LEAN}
    satg.precompute(edges=ring(), nodes=papers(), out=folder / "run", **chosen)
    (folder / "mini").rename(folder / "moved")
    satg.train(folder / "run", workers=1)
    return folder


def store(out, nodes, edges=None, **chosen):
    edges = ring(len(nodes)) if edges is None else edges
    satg.precompute(edges=edges, nodes=nodes, out=out, **LEAN | {"text_model": MODEL} | chosen)
    return Dataset.open(str(out))


def predict(trained, **chosen):
    out = trained / "later.parquet"
    satg.predict(trained / "run", edges=ring(), nodes=papers(), out=out, workers=1, **chosen)
    return pd.read_parquet(out)


def test_ray_tasks_store_the_models_own_vectors(oracle, embedded, ray, tmp_path):
    nodes = papers(300).assign(size=np.arange(300))[["id", "size", "note"]]
    nodes.loc[[3, 299], "note"] = None, "Küche 厨房 " + "soup " * 2000
    dataset = store(tmp_path, nodes.sample(frac=1, random_state=0), engine="ray")
    values, expected = dataset.features.load(), oracle.encode(nodes["note"].fillna("").tolist())
    expected[3] = 0
    np.testing.assert_allclose(values[:, 1:-1], expected, atol=3e-4)
    assert values[:, 0].tolist() == list(range(300))
    assert np.flatnonzero(values[:, -1]).tolist() == [3]
    assert not embedded


def test_vectors_outlast_every_change_but_that_of_the_text(embedded, tmp_path):
    nodes = papers()
    first = store(tmp_path, nodes).features.load()
    assert sorted(embedded) == sorted(set(nodes["note"]))
    embedded.clear()
    changed = nodes.assign(label=nodes["label"].to_numpy()[::-1], size=1)[::-1]
    changed.insert(1, "kind", list("abc") * 20)
    again = store(tmp_path, changed, ring(step=7)).features.load()
    assert np.array_equal(again[:, 4:-1], first)
    assert not embedded
    nodes.loc[5, "note"] = "something else entirely"
    moved = (store(tmp_path, nodes).features.load() != first).mean(axis=1)
    assert np.flatnonzero(moved > 0.5).tolist() == [5]
    assert verify(str(tmp_path))[1] == []
    assert store(tmp_path, nodes, text_model=None).metadata.texts[0]["model"] is None
    assert not [*tmp_path.glob("text-*"), *tmp_path.glob("embedded-*")]


def test_an_interrupted_stage_resumes(oracle, embedded, tmp_path, monkeypatch):
    nodes, watched = papers(270), texts.embed

    def stopping(*arguments):
        if embedded:
            raise KeyboardInterrupt
        return watched(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(texts, "embed", stopping)
        store(tmp_path, nodes)
    embedded.clear()
    values = store(tmp_path, nodes).features.load()
    assert set(embedded) == set(nodes["note"][256:])
    np.testing.assert_allclose(values[250:], oracle.encode(nodes["note"][250:].tolist()), atol=3e-4)


def test_plan_projects_the_cost_and_embeds_nothing(embedded):
    def seconds(nodes):
        plan = satg.plan(edges=ring(), nodes=nodes, text_model=MODEL, workers=1)
        assert plan["graph"]["features"] == 384
        return {each["stage"]: each["seconds"] for each in plan["projection"]["stages"]}

    longer = papers().assign(note=papers()["note"] * 20)
    assert seconds(papers())["embedding note"] < seconds(longer)["embedding note"]
    assert not embedded


def test_each_node_type_has_its_own_encoder(oracle, trained, tmp_path):
    books, users = papers(300).drop(columns="label"), papers(40, seed=1)
    for name, frame in {"books": books, "users": users, "read": ring(40)}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "mini").symlink_to(trained / "moved")
    (tmp_path / "graph.toml").write_text(
        '[nodes.book]\nfile = "books.csv"\n[nodes.user]\nfile = "users.csv"\ntext_model = "mini"\n'
        '[edges.read]\nfile = "read.csv"\nsource = "user"\ntarget = "book"\n'
    )
    satg.run(tmp_path / "graph.toml", tmp_path / "run", epochs=1, **LEAN)
    dataset = Dataset.open(str(tmp_path / "run"))
    values, first = dataset.features.load(), dataset.metadata.features.index("user.note[0]")
    expected = np.pad(oracle.encode(users["note"].tolist()), [(300, 0), (0, 0)])
    np.testing.assert_allclose(values[:, first : first + 384], expected, atol=3e-4)
    assert np.array_equal(values[:, :first], np.pad(read(books).matrix, [(0, 40), (0, 0)]))
    assert satg.predict(tmp_path / "run", tmp_path / "graph.toml", tmp_path / "p.csv", workers=1)


def test_predict_finds_the_same_model_under_another_name(trained):
    with pytest.raises(InputError, match=r"'note' embedded by .*mini\. There is no folder"):
        predict(trained)
    expected = pd.read_parquet(trained / "run/predictions.parquet")["p_food"]
    for name in (trained / "moved", MODEL):
        np.testing.assert_allclose(predict(trained, text_model=name)["p_food"], expected, atol=1e-5)


def other_weights(folder):
    weights = load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][20_000] += 1
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def other_pooling(folder):
    path = folder / "1_Pooling/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pooling_mode": "cls"}))


def own_code(folder):
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "own.Module"
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")


def no_weights(folder):
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (other_weights, "has other weights"),
        (other_pooling, "has another tokenizer, prompt or pooling"),
        (own_code, "needs code of its own, which is never run"),
        (no_weights, "is not a sentence-transformers model"),
    ],
)
def test_predict_says_how_a_text_model_differs(trained, tmp_path, change, message):
    change(copy := shutil.copytree(trained / "moved", tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        predict(trained, text_model=copy)
    assert not (copy / "ran").exists()
    shutil.rmtree(copy)


def test_a_model_that_cannot_be_had_is_refused(oracle):
    with pytest.raises(InputError, match="is not a folder, is not cached, and cannot be download"):
        read(papers(), text_model="models/absent")


def test_a_cached_model_without_its_list_of_modules_is_not_used(oracle, tmp_path, monkeypatch):
    cached = Path(os.environ["HF_HUB_CACHE"], f"models--{MODEL.replace('/', '--')}")
    copy = shutil.copytree(cached, tmp_path / cached.name, symlinks=True)
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    [modules] = copy.glob("snapshots/*/modules.json")
    modules.unlink()
    given = {"edges": ring(), "nodes": papers(), "text_model": MODEL}
    with pytest.raises(InputError, match=r"cannot be downloaded .* lacks modules\.json"):
        satg.plan(**given)

    known_to_be_absent = copy / ".no_exist" / modules.parent.name
    known_to_be_absent.mkdir(parents=True, exist_ok=True)
    (known_to_be_absent / modules.name).touch()
    assert any("embedded by" in note for note in satg.plan(**given)["notes"])


def test_the_extra_is_named_where_it_is_absent(monkeypatch):
    monkeypatch.setattr(text_model, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"satg-scale\[text\]"):
        read(papers(), text_model=MODEL)


def test_a_text_model_needs_text():
    with pytest.raises(InputError, match="nothing to embed"):
        read(table(["a", "b"]), text_model=MODEL)
    with pytest.raises(InputError, match="goes with tables"):
        satg.plan("demo", text_model=MODEL)
