"""OGB link-property folders: the training edges in raw/, and a split with its negatives."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import Part
from satg_scale.data.database import Database
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import names_in
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import EdgeArray
from satg_scale.data.readers.ogb import OgbFolder
from satg_scale.data.readers.ogb_layouts import BINARY_LABELS, LABELS, read_layout
from satg_scale.data.readers.split_files import SPLIT_DICT, load_arrays
from satg_scale.errors import InputError

_EVALUATED = ("ogbl-ppa", "ogbl-collab", "ogbl-citation2", "ogbl-ddi", "ogbl-vessel")
_UNDIRECTED = ("ogbl-ppa", "ogbl-collab", "ogbl-ddi", "ogbl-vessel")
_HELD_OUT = ("valid", "test")
_FIX = (
    "For validation and for test, save a dict of integer arrays: 'edge' and 'edge_neg', each "
    "(pairs, 2); or 'source_node', 'target_node' and 'target_node_neg'."
)


class LinkTestSet(NamedTuple):
    """Pairs to evaluate a model on, as rows of (source, target)."""

    links: np.ndarray
    negatives: np.ndarray
    grouped: bool = False  # each link in turn has as many negatives of its own


def holds_links(folder: str) -> bool:
    """Return whether an OGB folder has no labels, and a split in .pt files."""
    unlabelled = {LABELS, BINARY_LABELS}.isdisjoint(names_in(f"{folder}/raw"))
    splits = (names_in(f"{folder}/split/{name}") for name in names_in(f"{folder}/split"))
    named = folder.rpartition("/")[2].startswith("ogbl")
    return unlabelled and any("valid.pt" in n or (named and SPLIT_DICT in n) for n in splits)


def read_links(folder: str, nodes: int) -> tuple[list[np.ndarray], int]:
    """Return the links of validation and of test, and how many pairs the two evaluate in all.

    The folder is one such as split/time. Its negatives are checked, and not kept.
    """
    links, pairs = [], 0
    for split in _HELD_OUT:
        of_split, negatives = _count_negatives(_as_saved(folder, split, nodes))
        links.append(of_split)
        pairs += len(of_split) + negatives
    return links, pairs


def read_test_set(folder: str, split: str, nodes: int) -> LinkTestSet:
    links, saved, grouped = _as_saved(folder, split, nodes)
    if not grouped:
        return LinkTestSet(links, saved.astype(np.int32))
    negatives = np.empty((*saved.shape, 2), np.int32)
    negatives[:, :, 0] = links[:, :1]
    negatives[:, :, 1] = saved
    return LinkTestSet(links, negatives.reshape(-1, 2), grouped)


def read_training_edges(folder: str, nodes: int, in_raw: bool) -> Iterator[np.ndarray]:
    """Yield the training edges that a split names, or those `in_raw` of its own ogbl folder."""
    if in_raw:
        with tempfile.TemporaryDirectory(prefix="satg-split-") as scratch:
            raw = f"{folder.rpartition('/split/')[0]}/raw"
            edges = read_layout(raw, Path(scratch), precise=False).edges
            for stream in edges.streams if edges else ():
                yield from map(np.column_stack, stream())
    elif {SPLIT_DICT, "train.pt"} & set(names_in(folder)):
        saved = _SavedSplit.load(folder, "train", nodes)
        if saved.has("edge") or saved.has("source_node"):
            yield saved.links()


def split_fingerprint(folder: str) -> str:
    return fingerprint_files(_split_files(folder))


def _split_files(folder: str) -> list[str]:
    names = names_in(folder)
    wanted = [SPLIT_DICT] if SPLIT_DICT in names else [f"{name}.pt" for name in _HELD_OUT]
    if not set(wanted) <= set(names):
        raise InputError(
            f"{folder} is no split of links: a folder with valid.pt and test.pt, or with "
            f"{SPLIT_DICT}. {_FIX}"
        )
    return [f"{folder}/{name}" for name in wanted]


class _SavedSplit(NamedTuple):
    """The arrays of one part of a split, as they were pickled."""

    arrays: Any
    url: str
    nodes: int

    @classmethod
    def load(cls, folder: str, split: str, nodes: int) -> "_SavedSplit":
        if _split_files(folder) != [url := f"{folder}/{SPLIT_DICT}"]:
            url = f"{folder}/{split}.pt"
            return cls(load_arrays(url, _FIX), url, nodes)
        parts = load_arrays(url, _FIX)
        return cls(parts.get(split) if isinstance(parts, dict) else None, url, nodes)

    def has(self, key: str) -> bool:
        return isinstance(self.arrays, dict) and key in self.arrays

    def rows(self, key: str, *shape: int | None) -> np.ndarray:
        if not self.has(key):
            raise InputError(f"{self.url} has no {key!r}. {_FIX}")
        values = np.asarray(self.arrays[key])
        fits = all(size in (None, has) for size, has in zip(shape, values.shape, strict=False))
        if values.dtype.kind not in "iu" or values.ndim != len(shape) or not (fits and values.size):
            raise InputError(
                f"{key!r} in {self.url} holds {values.dtype} in {values.shape}. {_FIX}"
            )
        return checks.rows_within(values, self.nodes, self.url)

    def links(self) -> np.ndarray:
        if not self.has("source_node"):
            return self.rows("edge", None, 2).astype(np.int32)
        sources = self.rows("source_node", None)
        return np.column_stack([sources, self.rows("target_node", len(sources))]).astype(np.int32)


def _as_saved(folder: str, split: str, nodes: int) -> LinkTestSet:
    """Negatives that are grouped are here a row of targets for each link, and not yet pairs."""
    saved = _SavedSplit.load(folder, split, nodes)
    links = saved.links()
    if saved.has("source_node"):
        return LinkTestSet(links, saved.rows("target_node_neg", len(links), None), grouped=True)
    return LinkTestSet(links, saved.rows("edge_neg", None, 2))


def _count_negatives(saved: LinkTestSet) -> tuple[np.ndarray, int]:
    return saved.links, saved.negatives.size if saved.grouped else len(saved.negatives)


class OgblFolder(OgbFolder):
    """An OGB folder of links.

    Its graph has the held-out links too, so that they are never recommended.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._link_split = self.split_folders[0]
        self.split_folders = []

    def contents(self, part: Part) -> Any:
        if part == "edges":
            return [super().contents(part), split_fingerprint(self._link_split)]
        return [super().contents(part), self._link_split if part == "labels" else None]

    def read(self, scratch: Path, memory: int) -> Database:
        database = super().read(scratch, memory)
        held_out, pairs = read_links(self._link_split, database.nodes)
        links = np.vstack(held_out)
        if database.typed:
            raise InputError(
                f"{self.folder} has several types of node, and a split of links can name only "
                "one. Give its edges as tables."
            )
        [edges] = database.edge_tables
        streams = [*edges.streams, *EdgeArray.held(links.T, self._link_split).table().streams]
        edges = replace(edges, rows=edges.rows + len(links), streams=streams)
        name = database.name.replace("_", "-")
        if name in _UNDIRECTED and self.settings.tokens.directed and not self.saved:
            database.summary.ask(
                f"{name} is undirected, so the order of an edge's ends is no direction. Leave out "
                "--directed."
            )
        return replace(
            database,
            tables=[*database.node_tables, edges],
            ogb_name=name if name in _EVALUATED and not database.synthetic else None,
            link_split=self._link_split,
            link_split_pairs=pairs,
            unnamed_times=(),  # its own split follows them
        )
