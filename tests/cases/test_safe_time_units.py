"""Times are read as they were meant, and those in another unit or far astray are refused."""

import pandas as pd
import pytest
from cases import START, churn, refusal, weekly

import satg_scale
from satg_scale import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

DATED = {"time_column": "time", "label_time_column": "time"}
YEAR_2100 = 4_102_444_800


def counted(table, unit, origin="1970-01-01"):
    return table.assign(time=(table["time"] - pd.Timestamp(origin)) // pd.Timedelta(1, unit))


def edges_before(times, as_of, **options):
    edges = pd.DataFrame({"source": 0, "target": range(1, len(times) + 1), "time": times})
    plan = satg_scale.plan(edges=edges, time_column="time", as_of=as_of, **options)
    return plan["graph"]["edges"]


@pytest.mark.parametrize(
    ("of_edges", "of_labels", "origin"), [("s", "ms", "1970-01-01"), ("D", "h", START)]
)
def test_labels_in_another_unit_than_the_edges_are_refused(of_edges, of_labels, origin):
    edges, labels = churn()
    edges = counted(edges, of_edges, origin)
    assert "one unit" in refusal(edges=edges, labels=counted(labels, of_labels, origin), **DATED)
    plan = satg_scale.plan(edges=edges, labels=counted(labels, of_edges, origin), **DATED)
    assert plan["snapshots"] == 6


def test_edges_whose_seconds_were_taken_for_nanoseconds_are_refused():
    edges, labels = churn()
    edges["time"] = pd.to_datetime(counted(edges, "s")["time"])
    assert "long after every edge" in refusal(edges=edges, labels=labels, **DATED)


def test_labels_a_year_after_a_week_of_edges_are_honest():
    edges, labels = churn()
    edges = edges[edges["time"] < START + pd.Timedelta(days=7)]
    labels["time"] += pd.Timedelta(days=365)
    assert satg_scale.plan(edges=edges, labels=labels, **DATED)["snapshots"] == 6


def test_some_edges_in_another_unit_or_with_no_real_time_are_refused():
    edges, labels = (counted(table, "ms") for table in churn())
    late = edges.index >= 4000
    mixed = edges.assign(time=edges["time"].mask(late, edges["time"] // 1000))
    assert "several units" in refusal(edges=mixed, labels=labels, **DATED)
    unknown = edges.assign(time=edges["time"].mask(edges.index >= 7500, 0))
    assert "every label would see them" in refusal(edges=unknown, labels=labels, **DATED)
    assert satg_scale.plan(edges=unknown[:7500], labels=labels, **DATED)["snapshots"] == 6


def test_an_as_of_in_another_unit_is_refused():
    edges = counted(churn()[0], "D", "1899-12-30")
    assert "long after every edge" in refusal(edges=edges, time_column="time", as_of=20240410)
    assert "write it as in 45" in refusal(edges=edges, time_column="time", as_of="2024-04-10")
    assert satg_scale.plan(edges=edges, time_column="time", as_of=45392)["graph"]["edges"] < 4000


@pytest.fixture(scope="module")
def model(quick_runs, tmp_path_factory):
    edges, labels = weekly(5)
    quick = {"head": "trees", "hops": 1, "walk_hops": 0, "engine": "local", "label_delay": 0}
    out = tmp_path_factory.mktemp("weekly")
    return satg_scale.run(edges=edges, labels=labels, directed=True, out=out, **DATED, **quick)


def called(model, edges, **options):
    return satg_scale.predict(model, edges=edges, **options).predictions["prediction"].sum()


def test_one_edge_far_after_the_rest_does_not_move_the_present(model):
    edges, labels = weekly(6)
    positives = labels["label"][-300:].sum()
    stray = pd.concat([edges, edges[:1].assign(time=YEAR_2100)])
    with pytest.raises(InputError, match=r"1 edge\(s\) are dated up to .* --as-of"):
        called(model, stray)
    assert called(model, stray, as_of="2024-02-12") == pytest.approx(positives, abs=8)


@pytest.mark.parametrize("time", ["time * 1000", "time / 86400 + 25569"])
def test_times_in_another_unit_than_the_models_are_refused(model, time):
    edges, labels = weekly(6)
    with pytest.raises(InputError, match=r"far from the model's.*--accept-shift time"):
        called(model, edges.eval(f"time = {time}"))
    with pytest.raises(InputError, match="Write them in that unit"):
        called(model, edges, labels=labels.eval(f"time = {time}"))


def test_new_labels_of_no_known_id_are_refused(model):
    edges, labels = weekly(6)
    with pytest.raises(InputError, match="not nodes"):
        called(model, edges, labels=labels.assign(id=labels["id"].map("user {}".format)))


def test_a_later_year_is_scored_and_a_later_era_once_it_is_accepted(model):
    edges, year = weekly(6)[0], 365 * 86_400
    expected = called(model, edges)
    assert called(model, edges.assign(time=edges["time"] + year)) == expected
    far = edges.assign(time=edges["time"] + 20 * year)
    assert called(model, far, accept_shift="time") == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_dates_in_options_are_understood_against_epoch_times(unit):
    edges, labels = churn()
    given = {"split": "time:2024-06-09,2024-08-08", "label_delay": "31d", "as_of": "2024-05-01"}
    dates = satg_scale.plan(edges=edges, labels=labels, **given, **DATED)
    edges, labels = counted(edges, unit), counted(labels, unit)
    numbers = satg_scale.plan(edges=edges, labels=labels, **given, **DATED)
    assert (numbers["classes"], numbers["graph"]) == (dates["classes"], dates["graph"])


def test_links_in_epoch_seconds_are_split_at_dates():
    given = {"edges": counted(churn()[0][:4000], "s"), "time_column": "time", "task": "link"}
    plan = satg_scale.plan(**given, split="time:2024-03-01,2024-03-20")
    assert "validation begins at 1709251200" in "".join(plan["notes"])
    assert "period" in refusal(**given, split="time:2016-01-01,2017-01-01")


def test_bare_dates_count_from_the_end_of_their_day_among_hours_and_as_epoch_times():
    times = ["2024-07-01", "2024-07-02", "2024-07-02 08:00", "2024-07-02 15:00"]
    assert edges_before(times, "2024-07-02T12:00") == 2
    assert edges_before([1719792000, 1719878400], "2024-07-02T12:00") == 1


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2024-07-01 03:00 PM", "15:00"),
        ("2024/07/01 3:00:00 pm", "15:00"),
        ("2024-07-01 12:10:00 AM", "00:10"),
        ("2024-07-01 12:10:00 PM", "12:10"),
        ("2024-07-01 03:00:00 +0200", "01:00"),
        ("2024-07-01 03:00:00 +02:00", "01:00"),
        ("2024-07-01 03:00 PM +0200", "13:00"),
        ("2024-07-01 03:00:00 +0200 CEST", "01:00"),
        ("2024-07-01 03:00:00 UTC", "03:00"),
        ("2024-07-01 03:00:00.5 Europe/London", "02:00"),
    ],
)
def test_the_hour_and_zone_after_a_date_are_read(written, meant):
    times = [written.replace("2024", "2023"), written]
    assert edges_before(times, f"2024-07-01T{meant}:00") == 1
    assert edges_before(times, f"2024-07-01T{meant}:01") == 2


@pytest.mark.parametrize(
    ("written", "options", "cause"),
    [
        ("2024-07-01 03:00:00 BST", {}, "end in 'BST'"),
        ("2024-07-01 03:00:00 EDT", {}, "end in 'EDT'"),
        ("01.07.2024 03:00 IST", {"date_format": "%d.%m.%Y %H:%M %Z"}, "end in 'IST'"),
        ("2024-07-01 03:00:00 ok", {}, "not a time"),
        ("2024-07-01 15:00 PM", {}, "not a time"),
        ("2024-07-01 03:00:00 Europe/Atlantis", {}, "not a time"),
    ],
)
def test_a_word_after_a_time_is_never_dropped_or_guessed(written, options, cause):
    edges = pd.DataFrame({"source": [1], "target": [2], "time": [written]})
    assert cause in refusal(edges=edges, time_column="time", **options)


def test_a_node_column_of_dates_guesses_no_zone_either():
    nodes = pd.DataFrame({"id": [1, 2], "seen": "2024-07-01 03:00:00 BST"})
    edges = pd.DataFrame({"source": [1], "target": [2]})
    assert "is not a date" in refusal(edges=edges, nodes=nodes)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "+05:30"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_zoned_times_are_read_in_every_unit(unit, zone):
    times = pd.date_range("2024-01-01 01:00", periods=4, freq="h", tz="UTC", unit=unit)
    assert edges_before(times.tz_convert(zone), "2024-01-01T03:00Z") == 2
