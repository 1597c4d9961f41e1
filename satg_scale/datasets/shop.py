"""A synthetic example of recommending: users, items, and a year of orders.

Items lie on shelves, and shelves in departments. A user buys mostly from two shelves. The items'
columns give the department and not the shelf, so a model has to look at who bought what.
"""

import numpy as np
import pyarrow as pa

from satg_scale.datasets.writing import chosen_size, write_example

DEFAULT_USERS = 10_000
LEAST_USERS, MOST_USERS = 200, 2_000_000

USERS_AN_ITEM = 4
SHELF_SIZE = 25
ORDERS_EACH = 12  # on average
STRAY_SHARE = 0.2  # of the orders, which are from any shelf
NEW_SHARE = 0.05  # users who join in the following January, against those of the year

_DEPARTMENTS = np.array(["books", "clothes", "garden", "kitchen", "music", "sport", "toys"])
_YEAR = np.datetime64("2025-01-01")
_TABLES = """\
# Synthetic data, from satg generate shop.
[nodes.user]
file = "users{0}.csv"
id_column = "user_id"
static = true

[nodes.item]
file = "items.csv"
id_column = "item_id"
static = true

[edges.bought]
file = "orders{0}.csv"
source = "user"
target = "item"
source_column = "user_id"
target_column = "item_id"
time_column = "ordered_at"
"""


def generate(out: str, *, nodes: int | None = None) -> None:
    """Write the year of `nodes` users into the folder `out`, and the same a month later."""
    users = chosen_size(nodes, DEFAULT_USERS, LEAST_USERS, MOST_USERS)
    specs = {f"shop{suffix}.toml": _TABLES.format(suffix) for suffix in ("", "-later")}
    write_example(out, _tables(users, np.random.default_rng(0)) | specs)


def _tables(old: int, random: np.random.Generator) -> dict[str, pa.Table]:
    total = old + round(NEW_SHARE * old)
    shelves = old // USERS_AN_ITEM // SHELF_SIZE
    placed = random.permutation(shelves * SHELF_SIZE).reshape(shelves, SHELF_SIZE)
    shelf = np.argsort(placed.ravel()) // SHELF_SIZE
    tastes = random.integers(shelves, size=(total, 2))
    user_ids = pa.array([f"U{number}" for number in range(total)])
    item_ids = pa.array([f"I{number}" for number in range(placed.size)])
    users = pa.table(
        {
            "user_id": user_ids,
            "age": 18 + tastes[:, 0] % 5 * 8 + random.integers(25, size=total),
            "region": random.choice(["north", "south", "east", "west"], total),
        }
    )
    items = pa.table(
        {
            "item_id": item_ids,
            "department": _DEPARTMENTS[shelf % len(_DEPARTMENTS)],
            "price": random.lognormal(2.5 + shelf % 3 / 2, 0.6).round(2),
        }
    )

    counts = random.poisson(ORDERS_EACH * random.gamma(3, 1 / 3, total))
    buyer = np.repeat(np.arange(total), np.where(np.arange(total) < old, counts, counts // 4))
    liked = tastes[buyer, random.integers(2, size=len(buyer))]
    stray = random.random(len(buyer)) < STRAY_SHARE
    chosen = np.where(stray, random.integers(shelves, size=len(buyer)), liked)
    place = (SHELF_SIZE * random.random(len(buyer)) ** 2).astype(int)  # the front sells best
    day = random.integers(np.where(buyer < old, 0, 365), 396)
    orders = pa.table(
        {
            "user_id": user_ids.take(buyer),
            "item_id": item_ids.take(placed[chosen, place]),
            "ordered_at": _YEAR + day,
        }
    )
    wishes = random.integers([old, placed.size], size=(100, 2))
    return {
        "users.csv": users[:old],
        "users-later.csv": users,
        "items.csv": items,
        "orders.csv": orders.filter(day < 365).sort_by("ordered_at"),
        "orders-later.csv": orders.sort_by("ordered_at"),
        "offers.csv": pa.table(
            {"user_id": user_ids.take(wishes[:, 0]), "item_id": item_ids.take(wishes[:, 1])}
        ),
    }
