"""A synthetic shop's database: customers, products, and two years of their views and orders.

Some customers lose interest, look at products for less long, and then stop ordering. An order is
more often returned if its customer tends to return things, or if its product has a bad month.
"""

import numpy as np
import pyarrow as pa
from scipy.special import expit

from satg_scale.datasets.writing import chosen_size, write_example

DEFAULT_CUSTOMERS = 2_000
LEAST_CUSTOMERS, MOST_CUSTOMERS = 200, 10_000_000
ORDERS_EACH, VIEWS_EACH = 10, 90  # These are the means.
CUSTOMERS_A_PRODUCT = 20

_PART_CUSTOMERS = 20_000  # So many customers' events make one file.
_START, _DAYS = np.datetime64("2024-01-01", "us"), 731
_FADING_DAYS = 60
_DEPARTMENTS = np.array(["books", "clothes", "garden", "kitchen", "music", "sport", "toys"])


def generate(out: str, *, nodes: int | None = None) -> None:
    """Write the tables of `nodes` customers into the folder `out`."""
    count = chosen_size(nodes, DEFAULT_CUSTOMERS, LEAST_CUSTOMERS, MOST_CUSTOMERS)
    random = np.random.default_rng(0)
    size = count // CUSTOMERS_A_PRODUCT
    products = pa.table(
        {
            "product_id": np.arange(size),
            "department": random.choice(_DEPARTMENTS, size),
            "price": random.lognormal(3, 0.7, size).round(2),
        }
    )
    joined = random.uniform(0, _DAYS - 90, count) * (random.random(count) < 0.6)
    customers = pa.table(
        {
            "customer_id": np.arange(count),
            "joined_at": _moments(joined).astype("datetime64[s]"),
            "region": random.choice(["north", "south", "east", "west"], count),
        }
    )
    faults = random.normal(size=(size, 1)) + 3 * (random.random((size, _DAYS // 30 + 1)) < 0.1)
    contents: dict[str, pa.Table | str] = {"customers.csv": customers, "products.csv": products}
    for part, first in enumerate(range(0, count, _PART_CUSTOMERS)):
        views, orders = _events(
            first, joined[first : first + _PART_CUSTOMERS], products, faults, random
        )
        contents |= {f"views/part-{part}.parquet": views, f"orders/part-{part}.parquet": orders}
        write_example(out, contents)
        contents = {}


def _events(
    first: int,
    joined: np.ndarray,
    products: pa.Table,
    faults: np.ndarray,
    random: np.random.Generator,
) -> tuple[pa.Table, pa.Table]:
    """Return the views and the orders of the customers from the `first` on."""
    count = len(joined)
    left = joined + _FADING_DAYS + random.exponential(500, count)
    stay = np.minimum(left, _DAYS) - joined
    shares = stay * random.gamma(2, size=count)

    def draw(each: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        who = random.choice(count, each * count, p=shares / shares.sum())
        day = joined[who] + stay[who] * random.random(len(who))
        product = (len(products) * random.random(len(who)) ** 2).astype(int)
        order = np.argsort(day)
        return who[order], day[order], product[order]

    who, day, product = draw(VIEWS_EACH)
    interest = np.minimum((left[who] - day) / _FADING_DAYS, 1)
    views = pa.table(
        {
            "customer_id": first + who,
            "product_id": product,
            "viewed_at": _moments(day),
            "seconds": (random.gamma(4, 10, len(who)) * (0.2 + 0.8 * interest)).round(),
        }
    )
    who, day, product = draw(ORDERS_EACH)
    quantity, channel = 1 + random.poisson(0.5, len(who)), random.integers(3, size=len(who))
    risk = random.normal(size=count)[who] + faults[product, (day // 30).astype(int)]
    orders = pa.table(
        {
            "order_id": first * ORDERS_EACH + np.arange(len(who)),
            "customer_id": first + who,
            "product_id": product,
            "ordered_at": _moments(day),
            "channel": np.array(["app", "shop", "web"])[channel],
            "amount": (quantity * products["price"].to_numpy()[product]).round(2),
            "returned": random.random(len(who)) < expit(risk - (channel == 1) - 2.5),
        }
    )
    return views, orders


def _moments(days: np.ndarray) -> np.ndarray:
    return _START + (days * 86_400e6).astype("timedelta64[us]")
