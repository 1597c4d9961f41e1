import json

import numpy as np
import pandas as pd
import pytest
import xxhash
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from text_helpers import LEAN, TOPICS, papers, read, ring, table

import satg_scale as satg
from satg_scale.data.encoders import words
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import apply_scaler, fit_scaler

pytestmark = pytest.mark.usefixtures("quick_runs")

MANY = range(300)
TYPED = """
[nodes.paper]
file = "papers.csv"
label_column = "label"
[edges.cites]
file = "cites.csv"
source = "paper"
target = "paper"
"""


def prose(count, vocabulary):
    random = np.random.default_rng(0)
    drawn = (random.zipf(1.2, random.integers(5, 60)) % vocabulary for _ in range(count))
    return [" ".join(f"w{number}" for number in numbers) for numbers in drawn]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"A red cotton shirt, size {i}" for i in MANY], "text"),
        ([f"Отзыв о товаре номер {i}" for i in MANY], "text"),  # noqa: RUF001
        ([f"这个产品的质量非常好{i}" for i in MANY], "text"),
        ([f"Sent back after {i} days" if i % 10 == 0 else None for i in MANY], "text"),
        ([f"This is the body of the message, sent {i // 2} times" for i in MANY], "text"),
        ([f"user-{i}-of-many" for i in MANY], "category"),
        ([f"first.last{i}@example.org" for i in MANY], "category"),
        ([f"https://example.org/a/b/{i}" for i in MANY], "category"),
        ([f"Ann Smith{i}" for i in MANY], "category"),
        ([f"東京都{i}" for i in MANY], "category"),
        ([f"University of the Town{i % 120}" for i in MANY], "category"),
        ([f"I neither agree nor disagree with statement {i % 30} here" for i in MANY], "category"),
        (pd.Categorical([f"A red cotton shirt, size {i}" for i in MANY]), "category"),
    ],
    ids=range(13),
)
def test_free_text_is_told_from_categories(cells, kind):
    assert read(table(cells)).encoders[0]["type"] == kind


def test_a_stated_type_stands():
    assert read(papers(), column_type="note=category").encoders[0]["type"] == "category"
    graph = read(table(["red", "Red", "blue"]), column_type="note=text")
    assert graph.matrix[:, graph.features.index("note=red")].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's 5 O'CLOCK_now", "it s 5 o clock now"),
        ("Straße cafe\u0301 \uff21\uff22 co\u00adop", "strasse café ab coop"),
        ("हिन्दी भाषा, مرحبا", "हिन्दी भाषा مرحبا"),
        ("iPhone手机很好。猫", "iphone 手机 机很 很好 猫"),
        ("good👍\u2764\ufe0f", "good 👍 \u2764"),
        ("x" * 99, "x" * 40),
    ],
)
def test_words_are_split_for_good(text, expected):
    assert words.words(text) == expected.split()


def test_a_saved_encoder_keeps_its_meaning():
    """XXH64 of "a" ends in 0x5b and that of "abc" in 0x99, by its published test vectors."""
    encoder = {"column": "note", "type": "text", "missing_flag": False, "length": 256}
    graph = read(table(["ABC, a"]), [encoder | {"weights": {"a": 3.0}, "rare_weight": 4.0}])
    assert np.flatnonzero(graph.matrix[0]).tolist() == [0x5B, 0x99]
    assert graph.matrix[0, [0x5B, 0x99]] == pytest.approx([0.6, 0.8])
    assert [graph.features[0x5B], graph.features[0x99]] == ["note=a", "note[153]"]


def test_common_words_have_their_own_features_and_the_rest_are_hashed_tf_idf():
    cells, vectoriser = prose(400, 3000), TfidfVectorizer(sublinear_tf=True, norm=None)
    weighted, expected = vectoriser.fit_transform(cells).toarray(), np.zeros((400, 1024))
    idf, columns = vectoriser.idf_, vectoriser.vocabulary_
    ranked = sorted(columns, key=lambda word: (idf[columns[word]], word))
    for rank, word in enumerate(ranked[:512]):
        expected[:, rank] = weighted[:, columns[word]] / idf[columns[word]]
    for word in ranked[512:]:
        place = 512 + xxhash.xxh64(word.encode()).intdigest() % 512
        expected[:, place] += 0.3 * weighted[:, columns[word]] / idf[columns[ranked[511]]]
    np.testing.assert_allclose(read(table(cells)).matrix, normalize(expected), atol=5e-4)


def test_the_encoder_is_bounded_and_ignores_order_and_memory(monkeypatch):
    nodes = table(prose(4000, 20_000))
    whole = read(nodes)
    monkeypatch.setattr(words, "_BATCH", 50)
    shuffled = read(nodes.sample(frac=1, random_state=0), memory=2**27)
    assert json.dumps(whole.encoders) == json.dumps(shuffled.encoders)
    assert len(whole.encoders[0]["weights"]) == 4096
    assert len(set(whole.features)) == 1024
    saved = json.loads(json.dumps(whole.encoders, sort_keys=True))
    later = read(nodes[:100], saved)
    assert later.features == whole.features
    assert np.array_equal(whole.matrix, shuffled.matrix)
    assert np.array_equal(whole.matrix[:100], later.matrix)


def test_many_nodes_get_fewer_features(monkeypatch):
    monkeypatch.setattr(words, "_MOST_VALUES", 400 * 600)
    assert len(read(table(prose(400, 3000))).features) == 512


def test_blanks_are_flagged_and_a_text_without_words_is_not():
    graph = read(table(["a b", None, "  ", "n/a", "?!"]), column_type="note=text")
    assert graph.features[-1] == "note (missing)"
    assert graph.matrix[:, -1].tolist() == [0, 1, 1, 1, 0]
    assert not graph.matrix[1:, :-1].any()
    assert "no value at all" in read(table(["", ""]), column_type="note=text").warnings[-1]


def test_an_edge_column_is_never_text():
    edges = ring().assign(memo=papers()["note"].where(np.arange(60) < 25))
    graph = read(table([1] * 60), edges=edges, edge_column="memo")
    assert graph.edge_schema["tables"][""]["encoders"][0]["type"] == "category"
    with pytest.raises(InputError, match="only node columns can be text"):
        read(table([1] * 60), edges=edges, edge_column="memo", column_type="memo=text")


def test_scaling_keeps_the_weights_of_words(tmp_path):
    nodes = papers().assign(size=np.arange(60) * 100)
    satg.precompute(edges=ring(), nodes=nodes, out=tmp_path, **LEAN)
    dataset = Dataset.open(str(tmp_path))
    raw, names = dataset.features.load(), dataset.metadata.features
    scaled = apply_scaler(raw.copy(), fit_scaler(dataset.statistics, standardise=True))
    text = np.flatnonzero(raw[:, :-1].any(axis=0))
    assert np.ptp(scaled[:, text].std(axis=0) / raw[:, text].std(axis=0)) < 1e-4
    assert scaled[:, names.index("size")].std() == pytest.approx(1)


def test_a_model_reads_new_texts_and_names_their_words(tmp_path):
    satg.run(edges=ring(200), nodes=papers(200), out=tmp_path / "run", epochs=15, **LEAN)
    later = papers(200, seed=1).assign(id=lambda nodes: nodes["id"] + 1000)
    options = {"edges": ring(200) + 1000, "nodes": later, "reasons": 1, "workers": 1}
    options["new_ids"] = True
    report = satg.predict(tmp_path / "run", out=tmp_path / "p.csv", text_model="any", **options)
    assert any("--text-model is not used" in line for line in report["warnings"])
    scored = pd.read_csv(tmp_path / "p.csv").merge(later)
    assert (scored["prediction"] == scored["label"]).mean() > 0.95
    assert scored["reasons"].str.contains("|".join(np.ravel(list(TOPICS.values())))).mean() > 0.8


def test_a_saved_category_stays_one_though_its_cells_are_prose():
    saved = read(papers(), column_type="note=category").encoders
    assert read(papers()).encoders[0]["type"] == "text"
    assert read(papers(), saved).encoders == saved


def test_a_common_word_of_a_node_type_is_not_read_as_a_number(tmp_path):
    papers(200).assign(pages=np.arange(200) + 0.5).to_csv(tmp_path / "papers.csv", index=False)
    ring(200).to_csv(tmp_path / "cites.csv", index=False)
    (tmp_path / "graph.toml").write_text(TYPED)
    satg.run(tmp_path / "graph.toml", tmp_path / "run", epochs=1, **LEAN)
    model = json.loads((tmp_path / "run/model/model.json").read_text())
    names = model["recipe"]["features"]
    numbers = {names[at] for at in model["head"]["architecture"]["numeric"] if at < len(names)}
    assert "paper.note=the" in set(names) - numbers and "paper.pages" in numbers
