"""A target that divides by zero is refused, and the advice works."""

import numpy as np
import pandas as pd
import pytest

import satg_scale
from satg_scale import InputError


def plan(value):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(400 * random.random(3000), "D")
    orders = pd.DataFrame({"buyer": random.integers(50, size=3000), "at": days})
    orders = orders.assign(amount=1 + random.random(3000), items=random.integers(3, size=3000))
    tables = {
        "buyers": {"file": pd.DataFrame({"id": range(50)}), "id_column": "id"},
        "orders": {"file": orders, "references": {"buyer": "buyers"}, "time_column": "at"},
    }
    target = {"for_each": "buyers", "from": "orders", "value": value, "horizon": "30d"}
    return satg_scale.plan({"tables": tables, "target": target}, task="regress")


def test_an_infinite_label_is_refused_and_its_advice_works():
    with pytest.raises(InputError, match="is infinite in some windows"):
        plan("sum(amount) / sum(items)")
    assert plan("sum(amount) / nullif(sum(items), 0)")["classes"][0]["train"] > 100
