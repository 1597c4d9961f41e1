"""The files that make up a table: one, a folder's, or a pattern's."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from satg_scale.data.inputs import exists, file_system
from satg_scale.errors import InputError

_LOGS = {"_delta_log": "a Delta Lake table", ".hoodie": "a Hudi table"}


def expand(url: str) -> list[str]:
    """Return the files that a path, folder or pattern names, less markers such as _SUCCESS."""
    is_there = exists(url)
    with file_system(url) as (fs, path):
        fs.invalidate_cache()
        if is_there and fs.isfile(path):
            return [url]
        if is_there:
            matches = [path]
        elif "://" in url:
            matches = fs.glob(path)
        else:
            matches = glob.glob(_as_pattern(url), recursive=True)
        found = []
        for match in matches:
            for file in fs.find(match):
                steps = file.removeprefix(os.path.dirname(match)).split("/")
                below = steps[2:] if is_there else steps[1:]  # A named folder may itself be hidden.
                if not any(step.startswith((".", "_")) for step in below):
                    found.append(file)
        _refuse_logged(fs, found, path if is_there else None)
    if not found:
        raise InputError(
            f"{url} {'holds no files' if is_there else 'does not exist'}. Check the path."
        )
    return sorted(fs.unstrip_protocol(file) if "://" in url else file for file in found)


def partitions(url: str) -> list[tuple[str, str]]:
    """Return the key=value folders above a file, which stand for columns that it leaves out."""
    return re.findall(r"([^/=]*)=([^/]*)/", url)


def _as_pattern(path: str) -> str:
    """Return a pattern in which no folder that exists is a wildcard."""
    there = next((folder for folder in Path(path).parents if folder.is_dir()), Path(path))
    return os.path.join(glob.escape(str(there)), Path(path).relative_to(there))


def _refuse_logged(fs: Any, files: list[str], folder: str | None) -> None:
    """Where a log says which parts are current, the folder also holds rows that were deleted."""
    roots = {re.sub(r"(/[^/]*=[^/]*)+$", "", os.path.dirname(file)) for file in files}
    for root in sorted(roots | ({folder} if folder else set())):
        kind = next((name for log, name in _LOGS.items() if fs.exists(f"{root}/{log}")), None)
        metadata = root.removesuffix("/data") + "/metadata"
        if fs.isdir(metadata) and any(
            name.endswith(".metadata.json") for name in fs.ls(metadata, detail=False)
        ):
            kind = "an Iceberg table"
        if kind:
            raise InputError(
                f"{root} is {kind}, whose files include old versions of its rows. Export the "
                "current version as Parquet, or load it with the format's own library and pass "
                "the Arrow table from Python."
            )
