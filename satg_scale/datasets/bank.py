"""A synthetic bank: accounts that pay each other and buy from merchants, reviewed every Monday.

A *mule* receives large instant transfers from many payers in one week, and cashes out in the next.
As many accounts send such transfers, and as many receive small ones. Last month's mules are
ordinary again. So finding this week's takes direction, amounts and time together.
"""

from typing import Any

import numpy as np
import pandas as pd

from satg_scale.datasets.writing import chosen_size, write_example

ACCOUNTS, FEWEST, MOST = 5_000, 500, 500_000
WEEKS, FIRST_REVIEW = 16, 4
START = np.datetime64("2025-01-06", "s")
_WEEK = 7 * 86_400
_SHARE = 0.02  # of the accounts, each week, for each of the three patterns
_PARTNERS, _CASH_OUT, _REVIEWED = 8, 0.9, 0.06
_TABLES = """[nodes.account]
file = "accounts.csv"
static = true
labels = "reviews.csv"
label_time_column = "reviewed_on"
label_delay = "7d"

[nodes.merchant]
file = "merchants.csv"
static = true

[edges.transfer]
file = "transfers.csv"
source = "account"
target = "account"
source_column = "payer"
target_column = "payee"
edge_type_column = "channel"
edge_column = "amount"
time_column = "time"

[edges.purchase]
file = "purchases.csv"
source = "account"
target = "merchant"
source_column = "account"
target_column = "merchant"
edge_column = "amount"
time_column = "time"
"""


def generate(out: str, *, nodes: int | None = None) -> None:
    """Write the tables as of `today/` and `next-week/`, and next week's mules in `truth.csv`."""
    accounts = chosen_size(nodes, ACCOUNTS, FEWEST, MOST)
    tables, truth = _tables(accounts, np.random.default_rng(0))
    texts = {"truth.csv": truth.to_csv(index=False)}
    for folder, weeks in (("today", WEEKS), ("next-week", WEEKS + 1)):
        texts[f"{folder}/graph.toml"] = _TABLES
        for name, table in tables.items():
            known = table[table["known"] <= _monday(weeks)].drop(columns="known")
            texts[f"{folder}/{name}.csv"] = known.to_csv(index=False)
    write_example(out, texts)


def _monday(week: Any) -> Any:
    return START + week * np.timedelta64(_WEEK, "s")


def _tables(
    count: int, random: np.random.Generator
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Return the tables, whose column `known` says from when a row is there, and the truth."""

    def payments(week: int, one: np.ndarray, other: np.ndarray, size: float) -> pd.DataFrame:
        time = _monday(week) + random.integers(_WEEK, size=len(one)).astype("m8[s]")
        amount = random.lognormal(np.log(size), 0.7, len(one)).round(2)
        columns = {"payer": one + 1, "payee": other + 1, "amount": amount, "time": time}
        return pd.DataFrame(columns | {"known": _monday(week + 1)})

    def anyone(size: int) -> np.ndarray:
        return random.integers(count, size=size)

    merchants = count // 20
    transfers, purchases, reviews = [], [], []
    for week in range(WEEKS + 1):
        mules, employers, clubs = random.choice(count, (3, round(_SHARE * count)), replace=False)
        ordinary = payments(week, anyone(2 * count), anyone(2 * count), 60)
        transfers.append(ordinary.assign(channel=random.choice(["instant", "standard"], 2 * count)))
        for group, receives, size in (
            (mules, True, 900),
            (employers, False, 900),
            (clubs, True, 20),
        ):
            members, partners = group.repeat(_PARTNERS), anyone(_PARTNERS * len(group))
            payer, payee = (partners, members) if receives else (members, partners)
            transfers.append(payments(week, payer, payee, size).assign(channel="instant"))
        purchases.append(payments(week, anyone(count), random.integers(merchants, size=count), 25))
        cashing = np.isin(np.arange(count), mules) & (random.random(count) < _CASH_OUT)
        truth = pd.DataFrame({"id": np.arange(count) + 1, "label": np.where(cashing, "mule", "ok")})
        busy = np.isin(np.arange(count), [mules, employers, clubs])
        if week + 1 >= FIRST_REVIEW:
            reviewed = truth[random.random(count) < np.where(busy, 0.5, _REVIEWED)]
            reviews.append(reviewed.assign(reviewed_on=_monday(week + 1), known=_monday(week + 2)))
    country = random.choice(["DE", "ES", "FR", "NL"], count)
    trade = random.choice(["food", "fuel", "games", "travel"], merchants)
    return {
        "accounts": pd.DataFrame({"id": truth["id"], "country": country, "known": START}),
        "merchants": pd.DataFrame({"id": np.arange(merchants) + 1, "trade": trade, "known": START}),
        "transfers": pd.concat(transfers).sort_values("time", kind="stable"),
        "purchases": pd.concat(purchases).rename(columns={"payer": "account", "payee": "merchant"}),
        "reviews": pd.concat(reviews),
    }, truth
