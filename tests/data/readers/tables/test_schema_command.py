"""`satg schema` follows declared keys, marks its guesses, and writes a file that runs."""

import sqlite3
import tomllib

import duckdb
import pytest

import satg_scale
from satg_scale import InputError

TABLES = """
CREATE TABLE client (number INTEGER PRIMARY KEY, town TEXT);
CREATE TABLE "big sale" (
    ticket INTEGER PRIMARY KEY, buyer INTEGER REFERENCES client(number),
    sold TIMESTAMP, paid TIMESTAMP
);
CREATE TABLE line (sale INTEGER REFERENCES "big sale"(ticket), units INTEGER);
CREATE TABLE memo (words TEXT);
INSERT INTO client VALUES (1, 'Ash'), (2, 'Elm');
INSERT INTO "big sale" VALUES
    (1, 1, '2024-01-01 10:00:00', '2024-01-09 10:00:00'), (2, 2, '2024-02-01 10:00:00', NULL);
INSERT INTO line VALUES (1, 3), (2, 4);
"""


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_declared_keys_are_no_guess(tmp_path, kind):
    path = tmp_path / "shop.db"
    connection = sqlite3.connect(path) if kind == "sqlite" else duckdb.connect(path)
    (connection.executescript if kind == "sqlite" else connection.execute)(TABLES)
    connection.close()
    text = satg_scale.schema(path)
    tables = tomllib.loads(text)["tables"]
    assert {name: table.get("references") for name, table in tables.items()} == {
        "client": None,
        "big sale": {"buyer": "client"},
        "line": {"sale": "big sale"},
    }
    assert (tables["line"]["time_column"], tables["big sale"]["exclude"]) == (
        "big sale.sold",
        ["paid"],
    )
    guessed = {line.partition(" =")[0] for line in text.splitlines() if "# a guess" in line}
    assert guessed == {"time_column", "exclude", "static"}
    (tmp_path / "shop.toml").write_text(text)
    assert satg_scale.plan(tmp_path / "shop.toml")["graph"]["edges"] == 2


def test_the_keys_of_the_formula_1_tables_are_found(data):
    text = satg_scale.schema(data / "f1")
    tables = tomllib.loads(text)["tables"]
    assert tables["results"]["references"] == {
        "raceId": "races",
        "driverId": "drivers",
        "constructorId": "constructors",
        "statusId": "status",
    }
    assert tables["qualifying"]["id_column"] == "qualifyId"
    assert tables["results"]["time_column"] == "races.date"
    assert tables["drivers"]["static"] and tables["races"]["file"].endswith(".parquet")
    assert "task_dnf" not in tables and "'task_dnf' is left out" in text
    assert all("# a guess" in line for line in text.splitlines() if line.startswith("references"))


def test_text_ids_are_matched_by_value_and_odd_names_stay_text(tmp_path):
    (tmp_path / "accounts.csv").write_text("id,kind\nA1,x\nA2,y\n")
    (tmp_path / 'pay"ments.csv').write_text(
        '"pa]y""er\u00e9",amount,when\nA1,1,2024-01-01\nA2,2,2024-01-03\n'
    )
    (tmp_path / "broken.csv").write_text("a,b\n1,2\n3,4\n1,2,3\n")
    text = satg_scale.schema(tmp_path)
    assert tomllib.loads(text)["tables"]["pay_ments"]["references"] == {'pa]y"er\u00e9': "accounts"}
    assert "broken.csv cannot be read" in text


def test_a_folder_without_related_tables_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds 0 tables"):
        satg_scale.schema(tmp_path)
    (tmp_path / "a.csv").write_text("id,x\n1,2\n")
    with pytest.raises(InputError, match="none seems to refer to another"):
        satg_scale.schema(tmp_path)
