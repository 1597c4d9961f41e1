"""Check every stored file of a store, a run or a model against its recorded checksum."""

import re

from satg_scale.errors import DamageError
from satg_scale.store import files
from satg_scale.store.folder import Folder
from satg_scale.store.manifest import distrust, stored
from satg_scale.store.output import read_index
from satg_scale.store.ownership import INDEX, sound_record
from satg_scale.store.sealed import read_sealed


def verify(url: str) -> tuple[int, list[str]]:
    """The number of files checked, and a line for each fault."""
    folders, stages, problems = [], [], []
    try:
        if not files.exists(f"{url}/{INDEX}") and (model := read_sealed(f"{url}/model.json")):
            folders, stages = [Folder(url, model["checksums"])], ["known"]
        else:
            index = read_index(url)
            store, run = index.get("store"), index.get("run")
            stages += store["stages"] if store else []
            stages += [*run["stages"], "model/known"] if run else []
            folders += [Folder(url, run["checksums"])] if run else []
            if not store and not run:
                problems.append(f"{url} is unfinished. Run the command that made it again.")
                begun = (re.match(r"([^/]+)\.zarr/", name) for name in files.names_under(url))
                stages += [match[1] for match in begun if match]
    except DamageError as error:
        problems.append(str(error))
    for name in dict.fromkeys(stages):
        try:
            folders.append(stored(url, name)[0])
        except DamageError as error:
            problems.append(str(error))

    count = sum(len(folder.checksums) for folder in folders)
    for folder in folders:
        found = sorted(folder.faults().items())
        if found:
            distrust(folder.url)
        problems += [f"{folder.url}/{name} is {state}." for name, state in found]
    for name in sorted(files.names_under(f"{url}/repeats")):
        if name.endswith(f"/{INDEX}") and not _withdrawn(f"{url}/repeats/{name}"):
            checked, more = verify(f"{url}/repeats/{name.removesuffix(f'/{INDEX}')}")
            count, problems = count + checked, problems + more
    return count, problems


def _withdrawn(index: str) -> bool:
    """A seed of an earlier input, which is no part of the run that the folder holds."""
    return (sound_record(index) or {}).get("run", True) is None
