"""The generated accounts-and-payments example."""

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from satg_scale.datasets.payments import generate
from satg_scale.errors import InputError


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments")
    generate(str(folder), nodes=10_000)
    return folder


def test_fraud_shows_in_the_neighbours_and_barely_in_an_accounts_own_columns(example):
    fraud = pd.read_csv(example / "truth.csv", index_col="id")["label"] == "fraud"
    accounts = pd.read_csv(example / "week2/accounts.csv", index_col="id").loc[fraud.index]
    payments = pd.read_csv(example / "week2/payments.csv")
    assert fraud.mean() == 0.02
    assert 0.5 < roc_auc_score(fraud, -accounts["balance"].fillna(600)) < 0.7
    paid = payments["target"].map(fraud).groupby(payments["source"]).mean()
    assert average_precision_score(fraud, paid.loc[fraud.index]) > 0.9
    hub, runner_up = payments["target"].value_counts().iloc[:2]
    assert hub > 20 * runner_up


def test_the_seed_fixes_the_files_and_nothing_is_overwritten(example, tmp_path):
    generate(str(tmp_path / "again"), nodes=10_000)
    for file in example.rglob("*.csv"):
        assert (tmp_path / "again" / file.relative_to(example)).read_bytes() == file.read_bytes()
    (tmp_path / "truth.csv").write_text("mine")
    with pytest.raises(InputError, match=r"truth\.csv already exists"):
        generate(str(tmp_path), nodes=1_000)
    assert (tmp_path / "truth.csv").read_text() == "mine"
    assert not (tmp_path / "week1").exists()
