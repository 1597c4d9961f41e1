import numpy as np
import pandas as pd
import pytest

import satg_scale

COLOURS = np.array(["<script>", "=1+1", "plain"])
QUICK = {"task": "cluster", "clusters": 3, "pe_rounds": 2, "workers": 1, "engine": "local"}


@pytest.fixture(scope="session")
def quick():
    return QUICK


@pytest.fixture(scope="session")
def tables():
    """A synthetic graph of three groups. `colour` tells them apart in part, `age` tells one."""
    random, group = np.random.default_rng(0), np.arange(600) % 3
    one = random.integers(600, size=2400)
    other = (one + 3 * random.integers(1, 200, 2400) + (random.random(2400) < 0.1)) % 600
    ids = np.array([f"n{i}" for i in range(600)])
    shown = np.where(random.random(600) < 0.5, group, random.integers(3, size=600))
    nodes = pd.DataFrame(random.normal(size=(600, 3))).add_prefix("noise")
    nodes = nodes.assign(id=ids, colour=COLOURS[shown], label=np.array([*"abc"])[group])
    nodes["age"] = random.normal(40, 5, 600) + 10 * (group == 0)
    return {"edges": pd.DataFrame({"source": ids[one], "target": ids[other]}), "nodes": nodes}


@pytest.fixture(scope="session")
def found(tables):
    return satg_scale.run(**tables, **QUICK)
