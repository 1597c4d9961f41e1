"""Tell what satg wrote, whether complete, unfinished or damaged, from a user's own files.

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
from satg_scale.store.manifest import MANIFEST, Manifest
from satg_scale.store.sealed import read_sealed

INDEX = "satg.json"
METRICS = "metrics.json"
PREDICTIONS = "predictions.parquet"
REPORT = "report.html"
TENSORBOARD = "events.out.tfevents.satg"
RESULT_FILES = (METRICS, PREDICTIONS, REPORT, TENSORBOARD)
DRIFT_RECORD = ".drift.json"  # It follows the name of the scores that `predict` writes.
MODEL = "model"
EVALUATED_MODEL = "evaluated-model"  # Where the model is refitted, the results are of this one.
_FOLDERS = (MODEL, EVALUATED_MODEL, "repeats", "scratch")
PAGE_PREFIX = (
    b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    b'<meta http-equiv="Content-Security-Policy" content="default-src \'none\';'
)
# Each of our files begins with these bytes.
_PREFIXES = {
    INDEX: b'{\n "format": ',
    METRICS: b'{\n "',
    PREDICTIONS: b"PAR1",
    TENSORBOARD: b"\x18\0\0\0\0\0\0\0",
    REPORT: PAGE_PREFIX,
}
_TRANSIENT = re.compile(r"scratch/.*|.*\.partial|(.*/)?(\.DS_Store|\._.*|\.nfs\w+|Thumbs\.db)")
_STAGE_FILE = re.compile(r"[\w-]+/(zarr\.json|c(/\d+)+|\d+\.parquet)")


def stage_kind(stage: str) -> str:
    """Return a stage's name without the numbers of its snapshot or token, and of its part."""
    return re.sub(r"(\.[st]\d+)?(-\d+)?$", "", stage, count=1)


def reserved_names(url: str, stages: Iterable[str]) -> list[str]:
    """Return the names in a folder that a run with these stages may write to."""
    names = {*RESULT_FILES, *_FOLDERS, INDEX}
    stages = set(stages)
    return [
        name
        for name in files.names_in(url)
        if name in names
        or (name.endswith(".zarr") and stage_kind(name.removesuffix(".zarr")) in stages)
    ]


def user_files(url: str, stages: list[str]) -> Iterator[str]:
    """Yield what a run in this folder could replace or remove, though satg did not write it."""
    index = read_if_intact(f"{url}/{INDEX}") or {}
    checksums = index["run"].get("checksums", {}) if index.get("run") else {}
    has_model = _is_model(f"{url}/{MODEL}") or _is_model(f"{url}/{EVALUATED_MODEL}")
    for name in reserved_names(url, stages):
        path = f"{url}/{name}"
        if name == PREDICTIONS and _are_our_parts(path, checksums, has_model):
            continue
        if files.is_file(path) != (name in _PREFIXES):  # It is of the wrong kind.
            yield name
        elif name.endswith(".zarr"):
            yield from _user_files_in_stage(url, name)
        elif name == "scratch":
            for group in files.names_in(path):
                if group.endswith(".zarr"):
                    yield from _user_files_in_stage(url, f"{name}/{group}")
        elif name == "repeats":
            yield from _user_files_in_repeats(url, stages)
        elif name in (MODEL, EVALUATED_MODEL):
            yield from _user_files_in_stage(url, f"{name}/known.zarr")
            if not _is_model(path) and _permanent_files(path):
                yield name
        elif name in RESULT_FILES:
            unchanged = name in checksums and checksums[name] == files.checksum_of(path)
            expected = has_model or name in checksums  # Results are written after the model.
            if not (unchanged or (expected and looks_like_ours(path))):
                yield name


def read_if_intact(url: str) -> dict[str, Any] | None:
    """Return the record in a sealed file, or None if it is missing or damaged."""
    with suppress(DamageError):
        return read_sealed(url) if files.is_file(url) else None
    return None


def looks_like_ours(url: str) -> bool:
    """Return whether the index or a result begins as ours do, or as a crash would leave ours."""
    from satg_scale.store.predicted import holds_predictions  # Arrow is slow to import.

    name = url.rpartition("/")[2]
    prefix = _PREFIXES[name]
    with files.reading(url) as file:
        head = file.read(len(prefix))
        if not prefix.startswith(head.rstrip(b"\0")):
            return False
        with suppress(ValueError, OSError, NotImplementedError):  # Then it is ours but damaged.
            return name != PREDICTIONS or holds_predictions(file, as_csv=False)
    return True


def is_stage(url: str) -> bool:
    """Return whether a folder is a stage of ours, even if its manifest is missing or damaged."""
    record = files.read(f"{url}/{MANIFEST}") if files.is_file(f"{url}/{MANIFEST}") else b""
    if b'"fingerprint"' in record or b'"checksums"' in record:
        return True
    with suppress(ValueError):
        json.loads(record)
        return False  # This is another program's group or array.
    names = _permanent_files(url) - {MANIFEST}
    blank = not record.strip(b"\0") and files.names_under(url)
    return all(map(_STAGE_FILE.fullmatch, names)) and bool(names or blank)


def model_folders(run: dict[str, Any]) -> list[str]:
    """Name the models of a run in the index. Its results are those of the first."""
    return [name for name in (EVALUATED_MODEL, MODEL) if f"{name}/model.json" in run["checksums"]]


def _is_model(url: str) -> bool:
    return is_stage(f"{url}/known.zarr") or bool(read_if_intact(f"{url}/model.json"))


def _are_our_parts(url: str, checksums: dict[str, str], has_model: bool) -> bool:
    """Return whether predictions are a folder of the run's own parts, even if damaged."""
    from satg_scale.store.predicted import holds_parts  # Arrow is slow to import.

    if files.is_file(url) or not (names := _permanent_files(url)):
        return False
    is_listed = all(f"{PREDICTIONS}/{name}" in checksums for name in names)
    return is_listed or (has_model and holds_parts(url))


def _user_files_in_stage(url: str, name: str) -> list[str]:
    """Return the group if it is not ours, or else what was added after it was complete."""
    path = f"{url}/{name}"
    if not is_stage(path):
        return [name] if files.is_file(path) or files.names_under(path) else []
    with suppress(DamageError):
        manifest = Manifest.read(path)
        if manifest and manifest.complete:
            added = _permanent_files(path) - {MANIFEST, *manifest.checksums}
            return sorted({f"{name}/{file.partition('/')[0]}" for file in added})
    return []


def _user_files_in_repeats(url: str, stages: list[str]) -> Iterator[str]:
    for seed in files.names_in(f"{url}/repeats"):
        name = f"repeats/{seed}"
        path = f"{url}/{name}"
        contents = _permanent_files(path)
        index = read_if_intact(f"{path}/{INDEX}")
        is_run = any(file.rpartition("/")[2] == INDEX for file in contents)
        if seed.isdigit() and INDEX in contents and not (index or {}).get("store"):
            yield from (f"{name}/{file}" for file in user_files(path, stages))
        elif is_run or (seed.isdigit() and (contents or files.is_file(path))):
            yield name


def _permanent_files(url: str) -> set[str]:
    """Return the files below a folder, except scratch, half-written and operating system ones."""
    return {name for name in files.names_under(url) if not _TRANSIENT.fullmatch(name)}
