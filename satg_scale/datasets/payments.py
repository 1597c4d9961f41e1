"""A synthetic example of a user's own tables: accounts and their payments over two weeks.

About 1 account in 50 is in a fraud ring. Ring members pay one another, and their own columns are
only slightly unusual, so a model has to look at the neighbours to find them.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.datasets.writing import chosen_size, write_example

DEFAULT_ACCOUNTS = 100_000
LEAST_ACCOUNTS, MOST_ACCOUNTS = 1_000, 5_000_000

FRAUD_SHARE = 0.02
LABELLED_SHARE = 0.05
NEW_SHARE = 0.1  # accounts opened in week 2, against those of week 1
HUB_SHARE = 0.05  # accounts that pay the hub
RING_SIZE = 25
TOWN_SIZE = 200  # most ordinary payments stay within a town
PAYMENTS_EACH = 3
RING_PAYMENTS_EACH = 2  # these replace ordinary ones: a member makes no more payments than others

_WEEK_1 = np.datetime64("2025-03-03")


def generate(out: str, *, nodes: int | None = None) -> None:
    """Write both weeks into the folder `out`, with `nodes` accounts in the first."""
    accounts = chosen_size(nodes, DEFAULT_ACCOUNTS, LEAST_ACCOUNTS, MOST_ACCOUNTS)
    write_example(out, _tables(accounts, np.random.default_rng(0)))


def _tables(old: int, random: np.random.Generator) -> dict[str, pa.Table]:
    total = old + round(NEW_SHARE * old)
    is_new = np.arange(total) >= old
    serials = pa.array(random.permutation(total)).cast(pa.string())
    ids = pc.binary_join_element_wise("A", pc.utf8_lpad(serials, 7, "0"), "")
    fraud = np.zeros(total, bool)
    fraud[1 + random.choice(total - 1, round(FRAUD_SHARE * total), replace=False)] = True
    labelled = np.zeros(total, bool)
    for kind in (fraud, ~fraud):  # each class in proportion, so that a small example has both
        members = np.flatnonzero(kind & ~is_new)
        count = max(round(LABELLED_SHARE * len(members)), 5)
        labelled[random.choice(members, count, replace=False)] = True
    ring = np.full(total, -1)
    ring[fraud] = random.permutation(fraud.sum()) % max(fraud.sum() // RING_SIZE, 1)

    accounts = pa.table({"id": ids, **_columns(fraud, is_new, random)})
    label = np.where(fraud, "fraud", "ok")
    truth = pa.table({"id": ids, "label": label, "labelled": labelled, "new": is_new})
    payer, payee = _payments(ring, old, random)
    late = is_new[payer] | is_new[payee]
    payments = pa.table(
        {
            "source": ids.take(payer),
            "target": ids.take(payee),
            "amount": random.lognormal(3.5, 1.2, len(payer)).round(2),
            "date": _WEEK_1 + 7 * late + random.integers(7, size=len(payer)),
        }
    )
    reordered = accounts.select(["id", *reversed(accounts.column_names[1:])])
    return {
        "week1/accounts.csv": accounts[:old].sort_by("id"),
        "week1/payments.csv": payments.filter(~late).sort_by("date"),
        "week1/labels.csv": truth.filter(labelled).select(["id", "label"]).sort_by("id"),
        "week2/accounts.csv": reordered.sort_by("id"),
        "week2/payments.csv": payments.sort_by("date"),
        "truth.csv": truth.sort_by("id"),
    }


def _columns(fraud: np.ndarray, is_new: np.ndarray, random: np.random.Generator) -> dict[str, Any]:
    total = len(fraud)

    def with_nulls(values: np.ndarray, share: float) -> pa.Array:
        return pa.array(values, mask=random.random(total) < share)

    age = random.exponential(np.where(fraud, 550, 900)).astype(np.int64)
    channel = random.choice(["branch", "web", "app"], total, p=[0.3, 0.3, 0.4]).astype("U7")
    channel[fraud & (random.random(total) < 0.25)] = "app"
    channel[is_new & (random.random(total) < 0.2)] = "partner"  # unseen in week 1
    return {
        "opened": _WEEK_1 + np.where(is_new, 7 + random.integers(7, size=total), -1 - age),
        "country": with_nulls(random.choice(["DE", "ES", "FR", "GB", "NL", "PL"], total), 0.02),
        "channel": channel,
        "verified": with_nulls(random.random(total) < np.where(fraud, 0.62, 0.8), 0.03),
        "balance": with_nulls(random.lognormal(6.5 - 0.7 * fraud, 1.8).round(2), 0.05),
        "logins": random.poisson(np.where(fraud, 7.0, 6.0)),
    }


def _payments(
    ring: np.ndarray, old: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the payers and payees. Account 0 is the hub."""
    total = len(ring)
    payer = np.repeat(np.arange(total), PAYMENTS_EACH)
    town = random.permutation(total) % (total // TOWN_SIZE)
    anywhere = random.integers(total, size=len(payer))
    payee = np.where(random.random(len(payer)) < 0.8, _peers(town, payer, random), anywhere)
    in_ring = (ring[payer] >= 0) & (np.arange(len(payer)) % PAYMENTS_EACH < RING_PAYMENTS_EACH)
    payee[in_ring] = _peers(ring, payer[in_ring], random)
    customers = random.choice(total, round(HUB_SHARE * old), replace=False)
    return np.append(payer, customers), np.append(payee, np.zeros_like(customers))


def _peers(group: np.ndarray, accounts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a member of each account's own group."""
    order = np.argsort(group, kind="stable")
    first, last = (
        np.searchsorted(group[order], group[accounts], side) for side in ("left", "right")
    )
    return order[random.integers(first, last)]
