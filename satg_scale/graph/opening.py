"""Opening a source on the machine that reads it, with a scratch folder on that machine's disk."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from satg_scale.data.base import GraphStreams, Source
from satg_scale.engine import Workspace
from satg_scale.errors import SatgError
from satg_scale.store import files


@contextmanager
def open_source(
    workspace: Workspace, source: Source, urls: Sequence[str]
) -> Iterator[GraphStreams]:
    """Yield the streams of the source whose files are `urls`. Pinned shards can read them."""
    engine = workspace.engine
    if urls and source.is_in_files:
        engine.choose_reader(urls)
    folder = f"satg-source-{files.fingerprint(workspace.url)}-{secrets.token_hex(8)}"
    try:
        yield engine.on_reader(partial(_open, source, folder, engine.memory))
    finally:
        with suppress(SatgError):
            engine.on_reader(partial(_remove, folder))


def _open(source: Source, folder: str, memory: int) -> GraphStreams:
    _remove(f"{folder.rpartition('-')[0]}-*")  # A killed run or task may have left one.
    scratch = Path(tempfile.gettempdir(), folder)
    scratch.mkdir(mode=0o700)
    return source.open(scratch, memory)


def _remove(pattern: str) -> None:
    for folder in Path(tempfile.gettempdir()).glob(pattern):
        shutil.rmtree(folder, ignore_errors=True)
