"""Time `satg run` on the synthetic retail database, with each order an example at its own time.

Each customer has 100 events, of which 10 are orders. The question is which orders are returned.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bench.checkout import ROOT, add_settings_argument, satg
from bench.job import measure, projection

TABLES = """\
[tables.customers]
file = "customers.csv"
id_column = "customer_id"
time_column = "joined_at"

[tables.products]
file = "products.csv"
id_column = "product_id"
static = true

[tables.views]
file = "views"
references = { customer_id = "customers", product_id = "products" }
time_column = "viewed_at"

[tables.orders]
file = "orders"
id_column = "order_id"
references = { customer_id = "customers", product_id = "products" }
time_column = "ordered_at"
label_column = "returned"
label_delay = "7d"
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("events", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--plan", action="store_true", help="add what `satg plan` projects")
    add_settings_argument(parser)


def run(options: Namespace) -> None:
    columns, settings = {}, dict(options.settings)
    for events in (20_000, *options.events):  # The first has Numba compile its kernels.
        with TemporaryDirectory() as folder:
            satg(ROOT, "generate", "retail", "--nodes", events // 100, "--out", folder)
            source = Path(folder, "tables.toml")
            source.write_text(TABLES)
            if events not in options.events:
                measure(ROOT, str(source), ["run"], {"epochs": 1})
                continue
            columns[f"{events:,}"] = measure(ROOT, str(source), ["run"], settings)
            if options.plan:
                columns[f"{events:,}, plan"] = projection(str(source), settings)
    table = pd.DataFrame.from_records(list(columns.values()), index=list(columns)).T
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
