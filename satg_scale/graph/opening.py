"""Opening a source on the machine that reads it, with a scratch folder on that machine's disk."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from satg_scale.data.base import GraphStreams, Source
from satg_scale.data.fingerprints import hashing
from satg_scale.engine import Progress, Workspace
from satg_scale.engine.measure import remove_temporary
from satg_scale.errors import SatgError, StoreError
from satg_scale.store import files


class Fingerprinted(NamedTuple):
    source: Source
    parts: dict[str, str]  # This has the fingerprints of its edges, features and labels.
    digests: dict[str, str]  # This has those of its files, by their URLs.

    @classmethod
    def of(
        cls, source: Source, known: dict[str, str], progress: Progress | None = None
    ) -> "Fingerprinted":
        with hashing(digests := dict(known), progress):
            parts: dict[str, str] = {
                part: source.fingerprint(part) for part in ("edges", "features", "labels")
            }
        return cls(source, parts, digests)


@contextmanager
def open_source(workspace: Workspace, found: Fingerprinted) -> Iterator[GraphStreams]:
    """Yield a source's streams, which pinned shards can read during the block."""
    engine, source, urls = workspace.engine, found.source, list(found.digests)
    if urls and source.is_in_files and engine.choose_reader(urls):
        engine.on_reader(partial(_check_listing, found))
    folder = f"satg-source-{files.fingerprint(workspace.url)}-{secrets.token_hex(8)}"
    try:
        yield engine.on_reader(partial(_open, source, folder, engine.memory))
    finally:
        with suppress(SatgError):
            engine.on_reader(partial(remove_temporary, folder))


def _check_listing(found: Fingerprinted) -> None:
    """This machine has the driver's files, but its copy of a folder may hold further ones."""
    if Fingerprinted.of(found.source, found.digests).parts != found.parts:
        raise StoreError("it finds other files there than the driver does.")


def _open(source: Source, folder: str, memory: int) -> GraphStreams:
    remove_temporary(f"{folder.rpartition('-')[0]}-*")  # A killed run or task may have left one.
    scratch = Path(tempfile.gettempdir(), folder)
    try:
        scratch.mkdir(mode=0o700)
    except OSError as error:
        raise StoreError(f"{scratch} cannot be made ({error}). Free some space.") from error
    return source.open(scratch, memory)
