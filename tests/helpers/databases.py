"""Small random databases with ties in time, and their history tokens by plain SQL."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import zarr

BRIEF = {"engine": "local", "head": "trees", "epochs": 1}


def random_database(seed, rows=150, people=12):
    """People pay each other at shops, and make visits. Some cells and references are blank."""
    random = np.random.default_rng(seed)

    def blanked(values, share=0.15):
        return pd.Series(values).mask(random.random(len(values)) < share)

    return {
        "people": pd.DataFrame({"id": range(people), "age": random.integers(20, 70, people)}),
        "shops": pd.DataFrame(
            {"id": range(300), "opened": random.integers(-5, 9, 300), "size": range(300)}
        ),
        "payments": pd.DataFrame(
            {
                "id": random.permutation(rows),
                "payer": random.integers(people, size=rows),
                "payee": random.integers(people, size=rows),
                "shop": blanked(random.integers(5, size=rows)).astype("Int64"),
                "time": random.integers(40, size=rows),
                "amount": blanked(random.integers(1, 30, rows).astype(float)),
                "channel": random.choice(["app", "card", "cash"], rows),
                "refund": random.integers(5, size=rows).astype(float),
                "bad": blanked(random.random(rows) < 0.4).astype("boolean"),
            }
        ),
        "visits": pd.DataFrame(
            {
                "person": random.integers(people, size=rows // 2),
                "time": random.integers(40, size=rows // 2),
                "minutes": random.integers(1, 9, rows // 2),
            }
        ),
        "labels": pd.DataFrame(
            {
                "id": random.integers(people, size=rows),
                "time": random.integers(5, 42, rows),
                "label": random.integers(2, size=rows),
            }
        ).drop_duplicates(["id", "time"]),
    }


def source_of(tables, question, delay=3):
    """The question is "labels" of people at times, "rows" of payments, or a "target"."""
    references = {"payer": "people", "payee": "people", "shop": "shops"}
    payments = {"file": tables["payments"], "references": references, "time_column": "time"}
    payments |= {"outcome_columns": ["refund"]}
    source = {
        "people": {"file": tables["people"], "static": True},
        "shops": {"file": tables["shops"], "time_column": "opened"},
        "payments": payments,
        "visits": {
            "file": tables["visits"],
            "references": {"person": "people"},
            "time_column": "time",
        },
    }
    if question == "rows":
        payments |= {"label_column": "bad", "label_delay": delay}
    elif question == "labels":
        source["people"] |= {
            "labels": tables["labels"],
            "label_time_column": "time",
            "label_delay": delay,
        }
    else:
        target = {"for_each": "people", "from": "visits", "value": "sum(minutes) > 4"}
        return {"tables": source, "target": target | {"horizon": 4, "every": 2, "otherwise": False}}
    return {"tables": source}


def history_tokens(result):
    """Return each history's group and values, with a row for each prediction."""
    recipe = json.loads(Path(result.folder, "model/model.json").read_text())["recipe"]
    groups = [group for group in recipe["tokens"] if group["operator"] == "history"]
    stored = (zarr.open(f"{result.folder}/{group['name']}.zarr", mode="r") for group in groups)
    return recipe, [
        (group, arrays["mean"][:, 0]) for group, arrays in zip(groups, stored, strict=True)
    ]


def _value_sql(table, place):
    """The SQL for one encoded value, from its name alone."""
    name = table["columns"][place]
    if name.endswith(" (missing)"):
        value = f'("{name.removesuffix(" (missing)")}" IS NULL)::DOUBLE'
    elif name.endswith(" (other)"):
        column = name.removesuffix(" (other)")
        values = next(each["values"] for each in table["encoders"] if each["column"] == column)
        value = f'("{column}"::VARCHAR NOT IN {tuple(values)!r})::DOUBLE'
    elif "=" in name:
        value = "(\"{}\"::VARCHAR = '{}')::DOUBLE".format(*name.split("="))
    else:
        value = f'"{name}"::DOUBLE'
    return f"({value} - {table['centres'][place]!r}) / {table['scales'][place]!r}"


class Oracle:
    """Computes a token for `examples`, a frame of n, id and time, from the frames as given."""

    def __init__(self, tables, recipe, examples):
        self.sql, self.recipe = duckdb.connect(config={"threads": 1}), recipe
        self.schema = recipe["event_schema"]
        for name, frame in (tables | {"examples": examples}).items():
            self.sql.register("frame", frame)
            self.sql.execute(f"CREATE TABLE {name} AS FROM frame")
        self.sql.execute(
            "CREATE VIEW known AS SELECT *, label = 0 AS no, label = 1 AS yes FROM labels"
        )
        self.count = len(examples)

    def token(self, route):
        parents, node_type = self.schema["parents"], self.recipe["labelled_type"]
        asked = "SELECT n, 0 AS slot, id AS node, time, NULL AS partner FROM examples"
        if route["parent"] is not None:
            parent, node_type = map(parents[route["parent"]].get, ("column", "table"))
            partner = "NULL" if route["partner"] is None else parents[route["partner"]]["column"]
            asked = (
                f"SELECT n, 0 AS slot, {parent} AS node, examples.time, {partner} AS partner "
                "FROM examples JOIN payments USING (id)"
            )
        if via := route["via"]:
            table = self.schema["tables"][via["table"]]
            columns = [each["column"] for each in table["references"] if each["column"]]
            ties = ", ".join(f"e.{column} DESC NULLS LAST" for column in columns)
            node_type = table["references"][route["reference"]]["table"]
            asked = f"""
                SELECT n, row_number() OVER (PARTITION BY n ORDER BY e.time DESC, {ties}) AS slot,
                    e.{columns[route["reference"]]} AS node, a.time, NULL AS partner
                FROM (SELECT n, node, time FROM ({asked})) a JOIN {table["name"]} e
                    ON e.{columns[via["ends"][0]]} = a.node AND e.time < a.time
                QUALIFY slot <= {route["latest"]}"""
        self.sql.execute(f"CREATE OR REPLACE TABLE asked AS FROM ({asked}) WHERE node IS NOT NULL")
        parts = [
            self._features(route, node_type),
            *(self._log(route, log) for log in route["logs"]),
        ]
        return np.hstack(parts)

    def _means(self, query):
        """Average over the nodes that each example asks about."""
        found = self.sql.sql(query).df().drop(columns="slot").astype(float).fillna(0)
        return found.groupby("n").mean().reindex(range(self.count), fill_value=0).to_numpy()

    def _features(self, route, node_type):
        scaler, cells = self.recipe["scaler"], []
        is_known = (
            "true"
            if node_type != "shops"
            else "opened " + ("<" if route["via"] else "<=") + " time"
        )
        for place in range(*route["features"]):
            column = self.recipe["features"][place].partition(".")[2]
            value = f"({column} - {scaler['centre'][place]!r}) / {scaler['scale'][place]!r}"
            cells.append(f", if({is_known}, {value}, 0)")
        return self._means(
            f"SELECT n, slot {''.join(cells)} FROM asked JOIN {node_type} t ON node = t.id"
        )

    def _log(self, route, log):
        if log["table"] < 0:
            table = {"name": "known", "columns": ["no", "yes"], "centres": [0, 0], "scales": [1, 1]}
            table |= {"quantities": [], "delay": self.recipe["edge_schema"]["delay"]}
            table["references"] = [{"column": "id"}]
        else:
            table = self.schema["tables"][log["table"]]
        delay, references = table["delay"] or 0, [each["column"] for each in table["references"]]
        values = [f"{_value_sql(table, i)} AS v{i}" for i in range(len(table["columns"]))]
        other = references[route["reference"] if route["partner"] else 0]
        events = (
            f"SELECT {references[log['ends'][0]]} AS node, {other} AS other, time AS happened, "
            f"time + {delay} AS known, {', '.join([*values, '1 AS one'])} FROM {table['name']}"
        )
        spans = [f"place <= {last}" for last in log["lasts"]]
        spans += [f"known >= time - {window!r}" for window in log["windows"]] + ["true"]
        cells = []
        for span in spans:
            cells.append(f"ln(1 + count(one) FILTER ({span})) / 2")
            cells.append(f"pow(1 + 8 * max(time - known) FILTER ({span}) / {log['pace']!r}, -0.25)")
            cells += [f"avg(v{i}) FILTER ({span})" for i in range(len(values))]
        for function in ("min", "max") if log["has_extremes"] else ():
            last = log["lasts"][-1]
            cells += [f"{function}(v{i}) FILTER (place <= {last})" for i in table["quantities"]]
        return self._means(f"""
            SELECT n, slot, {", ".join(cells)} FROM (
                SELECT *, rank() OVER (PARTITION BY n, slot ORDER BY happened DESC) AS place
                FROM asked a LEFT JOIN ({events}) e ON a.node = e.node AND happened < time
                    AND known <= time AND ({route["partner"] is None} OR other = partner)
            ) GROUP BY n, slot""")
