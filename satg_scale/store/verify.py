"""Check every stored file of a store, a run or a model against its recorded checksum."""

import re

from satg_scale.errors import DamageError
from satg_scale.store import files
from satg_scale.store.folder import Folder
from satg_scale.store.manifest import mark_for_recheck, open_stage
from satg_scale.store.output import read_index
from satg_scale.store.ownership import INDEX, model_folders, read_if_intact
from satg_scale.store.sealed import read_sealed


def verify(url: str) -> tuple[int, list[str]]:
    """Return the number of files checked, and a line for each problem."""
    try:
        folders, stages, problems = _contents(url)
    except DamageError as error:
        folders, stages, problems = [], [], [str(error)]
    for name in dict.fromkeys(stages):
        try:
            folder, _ = open_stage(url, name)
            folders.append(folder)
        except DamageError as error:
            problems.append(str(error))

    count = sum(len(folder.checksums) for folder in folders)
    for folder in folders:
        faults = sorted(folder.faults().items())
        if faults:
            mark_for_recheck(folder.url)
        problems += [f"{folder.url}/{name} is {state}." for name, state in faults]
    for name in sorted(files.names_under(f"{url}/repeats")):
        if name.endswith(f"/{INDEX}") and not _is_stale(f"{url}/repeats/{name}"):
            checked, more = verify(f"{url}/repeats/{name.removesuffix(f'/{INDEX}')}")
            count += checked
            problems += more
    return count, problems


def _contents(url: str) -> tuple[list[Folder], list[str], list[str]]:
    """Return the loose files and the stages that a folder should hold, and any problem so far."""
    if not files.exists(f"{url}/{INDEX}"):
        model = read_sealed(f"{url}/model.json")
        if model:
            return [Folder(url, model["checksums"])], ["known"], []
    index = read_index(url)
    store, run = index.get("store"), index.get("run")
    stages = store["stages"] if store else []
    if run:
        known = [f"{name}/known" for name in model_folders(run)]
        return [Folder(url, run["checksums"])], [*stages, *run["stages"], *known], []
    if store:
        return [], stages, []
    matches = (re.match(r"([^/]+)\.zarr/", name) for name in files.names_under(url))
    begun = [match[1] for match in matches if match]
    return [], begun, [f"{url} is unfinished. Run the command that made it again."]


def _is_stale(index: str) -> bool:
    """Return whether a repeat's results were removed, as they were for an earlier input."""
    record = read_if_intact(index) or {}
    return "run" in record and record["run"] is None
