"""Public data sets by name, downloaded once into the user's cache."""

import os
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import platformdirs

from satg_scale.data.base import Part
from satg_scale.data.database import Database
from satg_scale.data.readers.npz import Npz
from satg_scale.data.readers.ogb import OgbFolder
from satg_scale.data.readers.planetoid import SUFFIXES, Planetoid
from satg_scale.data.source import DatabaseSource
from satg_scale.errors import InputError


@dataclass(frozen=True)
class DataSet:
    site: str
    files: tuple[str, ...]


_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_AMAZON = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_OGB = "https://snap.stanford.edu/ogb/data/nodeproppred"

DATA_SETS = {
    **{
        name: DataSet(_PLANETOID, tuple(f"ind.{name}.{suffix}" for suffix in SUFFIXES))
        for name in ("cora", "citeseer", "pubmed")
    },
    "photo": DataSet(_AMAZON, ("amazon_electronics_photo.npz",)),
    "computers": DataSet(_AMAZON, ("amazon_electronics_computers.npz",)),
    "ogbn-arxiv": DataSet(_OGB, ("arxiv.zip",)),
    "ogbn-products": DataSet(_OGB, ("products.zip",)),
}


def cache_folder() -> Path:
    chosen = os.environ.get("SATG_CACHE") or platformdirs.user_cache_dir("satg-scale")
    return Path(chosen).expanduser().absolute()


@dataclass
class Named(DatabaseSource):
    name: str

    def __post_init__(self) -> None:
        self._data_set = DATA_SETS[self.name]
        self._folder = cache_folder() / self.name

    def contents(self, part: Part) -> Any:
        return self._cached().contents(part)

    def read(self, scratch: Path, memory: int) -> Database:
        return self._cached().read(scratch, memory)

    def _cached(self) -> DatabaseSource:
        return replace(self._on_disk(), settings=self.settings, saved=self.saved)

    def _on_disk(self) -> DatabaseSource:
        first = self._folder / self._data_set.files[0]
        if first.suffix == ".zip":
            unpacked = first.with_suffix("")
            if not unpacked.exists():
                self._fetch()
                _unpack(first, unpacked)
            return OgbFolder(str(unpacked))
        self._fetch()
        if first.suffix == ".npz":
            return Npz(str(first), self.name)
        return Planetoid(str(self._folder), self.name)

    def _fetch(self) -> None:
        """Download the missing files. Each gets its name only once it is whole."""
        site, files = self._data_set.site, self._data_set.files
        missing = [name for name in files if not (self._folder / name).exists()]
        while missing:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                with TemporaryDirectory(prefix=".partial-", dir=self._folder) as scratch:
                    partial = Path(scratch, missing[0])
                    _download(f"{site}/{missing[0]}", partial)
                    if partial.suffix in (".zip", ".npz") and not is_zipfile(partial):
                        raise OSError("the server sent something other than a zip archive")
                    partial.replace(self._folder / missing.pop(0))
            except OSError as error:
                listing = "".join(f"\n  {site}/{name}" for name in missing)
                raise InputError(
                    f"{self.name} could not be downloaded ({error}). Try again, or fetch these "
                    f"files elsewhere and put them in {self._folder}:{listing}"
                ) from error


def _download(url: str, target: Path) -> None:
    import pooch

    def refuse_pages(response: Any, **_: Any) -> None:
        if response.status_code == 200 and "text/html" in response.headers.get("Content-Type", ""):
            raise OSError("the server sent a web page instead of the file")

    print(f"Downloading {target.name}", file=sys.stderr, flush=True)
    pooch.HTTPDownloader(sys.stderr.isatty(), 2**18, hooks={"response": refuse_pages})(
        url, target, None
    )


def _unpack(archive: Path, target: Path) -> None:
    """ZipFile strips `..` and roots from its members' names, so they all land in the scratch."""
    try:
        with TemporaryDirectory(prefix=".partial-", dir=archive.parent) as scratch:
            with ZipFile(archive) as members:
                members.extractall(scratch)
            Path(scratch, target.name).rename(target)
    except (OSError, EOFError, BadZipFile, zlib.error) as error:
        if not target.exists():  # otherwise another run has just unpacked it
            raise InputError(
                f"{archive} could not be unpacked into {target} ({error}). "
                "Check the free space, or delete it to download it again."
            ) from error
