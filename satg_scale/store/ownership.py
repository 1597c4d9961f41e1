"""Telling what satg wrote, whole, unfinished or damaged, from a user's file of the same name.

An interrupted run has no list of its files and a damaged one has a wrong list, so files are known
by what they hold. Whatever is in doubt is the user's.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from satg_scale.errors import DamageError
from satg_scale.store import files
from satg_scale.store.manifest import NAME, Manifest
from satg_scale.store.sealed import read_sealed

INDEX = "satg.json"
METRICS, PREDICTIONS, REPORT = "metrics.json", "predictions.parquet", "report.html"
RESULTS = (METRICS, PREDICTIONS, REPORT, "model")
_FOLDERS = ("model", "repeats", "scratch")
_OPENINGS = {
    INDEX: b'{\n "format": ',
    METRICS: b'{\n "',
    PREDICTIONS: b"PAR1",
    REPORT: b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    b'<meta http-equiv="Content-Security-Policy" content="default-src \'none\';',
}
_PASSING = re.compile(r"scratch/.*|.*\.partial|(.*/)?(\.DS_Store|\._.*|\.nfs\w+|Thumbs\.db)")
_OF_A_STAGE = re.compile(r"[\w-]+/(zarr\.json|c(/\d+)+|\d+\.parquet)")


def stage_kind(stage: str) -> str:
    """A stage's name, less the numbers of its snapshot and of its part."""
    return re.sub(r"(\.s\d+)?(-\d+)?$", "", stage, count=1)


def reserved(url: str, stages: Iterable[str]) -> list[str]:
    """The names in a folder that a run may write to."""
    names = {*RESULTS, *_FOLDERS, INDEX}
    stages = set(stages)
    return [
        name
        for name in files.names_in(url)
        if name in names or (name.endswith(".zarr") and stage_kind(name[:-5]) in stages)
    ]


def foreign(url: str, stages: list[str]) -> Iterator[str]:
    """What a run in this folder of ours could replace or remove, though satg did not write it."""
    listed = ((sound_record(f"{url}/{INDEX}") or {}).get("run") or {}).get("checksums", {})
    saved = is_stage(f"{url}/model/known.zarr") or sound_record(f"{url}/model/model.json")
    for name in reserved(url, stages):
        place = f"{url}/{name}"
        if files.is_file(place) != (name in _OPENINGS):
            yield name
        elif name.endswith(".zarr"):
            yield from _added(url, name)
        elif name == "scratch":
            for group in files.names_in(place):
                yield from _added(url, f"{name}/{group}") if group.endswith(".zarr") else ()
        elif name == "repeats":
            yield from _foreign_repeats(url, stages)
        elif name == "model":
            yield from _added(url, "model/known.zarr")
            yield from [name] if not saved and _lasting(place) else ()
        elif name in RESULTS:  # they are written after the model
            vouched = name in listed and listed[name] == files.checksum_of(place)
            if not (vouched or ((saved or name in listed) and looks_written(place))):
                yield name


def sound_record(url: str) -> dict[str, Any] | None:
    with suppress(DamageError):
        return read_sealed(url) if files.is_file(url) else None
    return None


def looks_written(url: str) -> bool:
    """Whether the index or a result begins as ours do, or as what a crash leaves of them."""
    from satg_scale.store.predicted import holds_predictions  # Arrow is slow to import

    opening = _OPENINGS[name := url.rpartition("/")[2]]
    with files.reading(url) as file:
        head = file.read(len(opening))
        if not opening.startswith(head.rstrip(b"\0")):
            return False
        with suppress(ValueError, OSError, NotImplementedError):  # unreadable, and so damaged
            return name != PREDICTIONS or holds_predictions(file, as_csv=False)
    return True


def is_stage(url: str) -> bool:
    """Whether a folder is a stage of ours, though its record be missing or damaged."""
    record = files.read(f"{url}/{NAME}") if files.is_file(f"{url}/{NAME}") else b""
    if b'"fingerprint"' in record or b'"checksums"' in record:
        return True
    with suppress(ValueError):
        json.loads(record)
        return False  # another program's group or array
    names = _lasting(url) - {NAME}
    blank = not record.strip(b"\0") and files.names_under(url)
    return all(map(_OF_A_STAGE.fullmatch, names)) and bool(names or blank)


def _added(url: str, name: str) -> list[str]:
    """A group that is not ours, or else the files that were put into it after it was finished."""
    place = f"{url}/{name}"
    if not is_stage(place):
        return [name] if files.is_file(place) or files.names_under(place) else []
    with suppress(DamageError):
        if (manifest := Manifest.read(place)) and manifest.complete:
            added = _lasting(place) - {NAME, *manifest.checksums}
            return sorted({f"{name}/{file.partition('/')[0]}" for file in added})
    return []


def _foreign_repeats(url: str, stages: list[str]) -> Iterator[str]:
    for seed in files.names_in(f"{url}/repeats"):
        name = f"repeats/{seed}"
        place = f"{url}/{name}"
        held = _lasting(place)
        index = sound_record(f"{place}/{INDEX}")
        is_run = any(file.rpartition("/")[2] == INDEX for file in held)
        if seed.isdigit() and INDEX in held and not (index or {}).get("store"):
            yield from (f"{name}/{each}" for each in foreign(place, stages))
        elif is_run or (seed.isdigit() and (held or files.is_file(place))):
            yield name


def _lasting(url: str) -> set[str]:
    """The files below a folder, less scratch, half-written ones and a file manager's litter."""
    return {name for name in files.names_under(url) if not _PASSING.fullmatch(name)}
