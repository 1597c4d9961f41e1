"""When validation and test begin, where links are split by time."""

import math
from collections.abc import Sequence

import numpy as np

from satg_scale.data.base import Period
from satg_scale.data.database import SOURCE, TARGET, TIME, Database, DataTable
from satg_scale.data.source import wants_latest_links
from satg_scale.data.summary import Summary
from satg_scale.data.temporal import times
from satg_scale.settings import Settings

FRACTIONS = "0.7,0.1,0.2"  # These shares of the links train, validate and test by default.
_SAMPLE = 2**18  # The quantiles of a larger table's times are those of about so many edges.


def splits_links_by_time(database: Database, settings: Settings) -> bool:
    """Return whether a run holds out the latest links. Only another --split prevents that."""
    return wants_latest_links(settings) and any(table.timed for table in database.edge_tables)


def questions_of_links(unnamed_times: Sequence[str], settings: Settings) -> list[str]:
    """Return the questions about edges' unnamed times, unless --split rules out a split by time."""
    if not (settings.train.split or times.BY_TIME).startswith(times.BY_TIME):
        return []
    return [
        f"{question} With times, the latest links are held out, and any node columns need "
        f"--static. --split {FRACTIONS} holds links out at random."
        for question in unnamed_times
    ]


def link_period(database: Database, settings: Settings, summary: Summary) -> Period | None:
    """Return the database's period, with the times at which validation and test begin."""
    period, clock = database.period, database.clock
    if not (period and clock):
        return period
    if split := settings.train.split:
        valid_start, test_start = times.boundaries(split, np.array([period["now"]]), clock)
    elif database.estimate:
        summary.note("The edges have times, so the latest links will be held out")
        return period
    else:
        sample = _sample_times(_predicted_tables(database, settings.train.link_type))
        valid_start = test_start = math.inf
        if len(sample):
            valid_start, test_start = times.boundaries(FRACTIONS, sample, clock)
    if test_start == math.inf:
        summary.ask(
            "Links that have times are split by time, and these have fewer than three distinct "
            f"times. Check --time-column, or hold links out at random with --split {FRACTIONS}."
        )
        return period

    summary.note(
        f"Links are split by time: validation begins at {times.show_time(valid_start, clock)}, "
        f"and test at {times.show_time(test_start, clock)}"
    )
    if database.estimate or valid_start <= period["first"]:
        return period  # There may be no earlier edge here to fit on.
    return period | {"fitted": min(valid_start, period["now"]), "links": [valid_start, test_start]}


def _predicted_tables(database: Database, link_type: str | None) -> list[DataTable]:
    """Return the table that is named, or else the largest. If it has no times, all that have."""
    tables = database.edge_tables
    if link_type:
        chosen = [table for table in tables if link_type in (table.name, table.relation)]
    else:
        chosen = [max(tables, key=lambda table: table.rows)]
    return [table for table in chosen if table.timed] or [table for table in tables if table.timed]


def _sample_times(tables: list[DataTable]) -> np.ndarray:
    """Return the times of some pairs' edges. The order of the rows plays no part."""
    from satg_scale.kernels.hashing import draws  # Numba is slow to import.

    one_in = max(sum(table.rows for table in tables) // _SAMPLE, 1)
    parts = [np.empty(0)]
    for table in tables:
        for batch in table.read(SOURCE, TARGET, TIME):
            sources, targets = (batch[end].to_numpy().astype(np.uint64) for end in (SOURCE, TARGET))
            is_drawn = draws(sources << 32 | targets, "link times") % one_in == 0
            parts.append(batch[TIME].to_numpy()[is_drawn])
    return np.concatenate(parts)
