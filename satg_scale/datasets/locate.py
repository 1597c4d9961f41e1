"""Finding the reader for what the user gave as SOURCE."""

import os

from satg_scale.data.inputs import absolute, exists, names_in
from satg_scale.data.readers import ogb, ogbl
from satg_scale.data.readers.in_memory import InMemory
from satg_scale.data.readers.npz import Npz, holds_graph
from satg_scale.data.readers.planetoid import Planetoid
from satg_scale.data.source import DatabaseSource
from satg_scale.datasets.demo import Demo
from satg_scale.datasets.named import DATA_SETS, Named
from satg_scale.datasets.papers_like import PapersLike
from satg_scale.errors import InputError

_TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".mtx", ".feather", ".orc", ".jsonl")
_CHOICES = (
    "SOURCE is an OGB folder, a Planetoid folder, an .npz file, or one of "
    f"{', '.join(['demo', 'papers-like', *DATA_SETS])}; for tables use --edges."
)


def locate(source: object, *, features: object = None, labels: object = None) -> DatabaseSource:
    """Return the source behind a name, a path, a URL or a graph in memory.

    A graph in the working folder wins over a data set of the same name. Nothing is downloaded
    until the source is fingerprinted or opened.
    """
    if not isinstance(source, str | os.PathLike):
        return InMemory(source, features, labels)
    if features is not None or labels is not None:
        raise InputError(
            f"{source} brings its own features and labels. Leave those arguments out, "
            "or pass the graph as arrays too."
        )
    url, name = absolute(source), os.fspath(source).lower().replace("_", "-")
    if found := _stored(url):
        return found
    if name == "demo":
        return Demo()
    if name.partition(":")[0] == "papers-like":
        return PapersLike.named(name)
    if name in DATA_SETS:
        return Named(name)
    if not exists(url):
        raise InputError(f"{url} does not exist. {_CHOICES}")
    if any(path.lower().removesuffix(".gz").endswith(_TABLES) for path in [url, *names_in(url)]):
        raise InputError(
            f"{url} looks like tables, which are not given as SOURCE. "
            "Use --edges FILE, and --nodes FILE for features and labels."
        )
    raise InputError(f"{url} holds no graph in a known format. {_CHOICES}")


def _stored(url: str) -> DatabaseSource | None:
    parent, _, name = url.rpartition("/")
    if name.lower().endswith(".npz") and exists(url):
        return Npz(url)
    if _is_planetoid(name) and exists(url):
        return Planetoid(parent, name.removeprefix("ind.").removesuffix(".graph"))
    if not ogb.SIGNS.isdisjoint(names_in(f"{url}/raw")):
        return ogbl.OgblFolder(url) if ogbl.holds_links(url) else ogb.OgbFolder(url)
    for folder in (url, f"{url}/raw"):  # PyG keeps its downloads in raw/
        graphs = [
            name
            for name in names_in(folder)
            if _is_planetoid(name) or (name.endswith(".npz") and holds_graph(f"{folder}/{name}"))
        ]
        if len(graphs) > 1:
            raise InputError(
                f"{folder} holds several graphs: {', '.join(graphs)}. Give the path of one."
            )
        if graphs:
            return _stored(f"{folder}/{graphs[0]}")
    return None


def _is_planetoid(name: str) -> bool:
    return name.startswith("ind.") and name.endswith(".graph")
