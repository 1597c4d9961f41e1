"""OGB link-property folders: the training edges in raw/, and a split with its negatives."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import Part
from satg_scale.data.database import Database
from satg_scale.data.inputs import absolute, fingerprint_files, names_in
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import EdgeArray
from satg_scale.data.readers.ogb import OgbFolder
from satg_scale.data.readers.ogb_layouts import BINARY_LABELS, LABELS
from satg_scale.data.readers.split_files import SPLIT_DICT, load_arrays
from satg_scale.errors import InputError

_EVALUATED = ("ogbl-ppa", "ogbl-collab", "ogbl-citation2", "ogbl-ddi", "ogbl-vessel")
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


def read_link_split(folder: str, nodes: int) -> list[LinkTestSet]:
    """Read validation and test from a folder such as split/time."""
    urls = _split_files(absolute(folder))
    if len(urls) > 1:
        return [_test_set(load_arrays(url, _FIX), url, nodes) for url in urls]
    saved = load_arrays(urls[0], _FIX)
    parts = [saved.get(name) if isinstance(saved, dict) else None for name in _HELD_OUT]
    return [_test_set(part, urls[0], nodes) for part in parts]


def _split_files(folder: str) -> list[str]:
    names = names_in(folder)
    wanted = [SPLIT_DICT] if SPLIT_DICT in names else [f"{name}.pt" for name in _HELD_OUT]
    if not set(wanted) <= set(names):
        raise InputError(
            f"{folder} is no split of links: a folder with valid.pt and test.pt, or with "
            f"{SPLIT_DICT}. {_FIX}"
        )
    return [f"{folder}/{name}" for name in wanted]


def _test_set(saved: Any, url: str, nodes: int) -> LinkTestSet:
    def rows(key: str, *shape: int | None) -> np.ndarray:
        if not isinstance(saved, dict) or key not in saved:
            raise InputError(f"{url} has no {key!r}. {_FIX}")
        values = np.asarray(saved[key])
        fits = all(size in (None, has) for size, has in zip(shape, values.shape, strict=False))
        if values.dtype.kind not in "iu" or values.ndim != len(shape) or not (fits and values.size):
            raise InputError(f"{key!r} in {url} holds {values.dtype} in {values.shape}. {_FIX}")
        return checks.rows_within(values, nodes, url).astype(np.int32)

    if not isinstance(saved, dict) or "source_node" not in saved:
        return LinkTestSet(rows("edge", None, 2), rows("edge_neg", None, 2))
    sources = rows("source_node", None)
    true = rows("target_node", len(sources))
    false = rows("target_node_neg", len(sources), None)
    negatives = np.column_stack([sources.repeat(false.shape[1]), false.ravel()])
    return LinkTestSet(np.column_stack([sources, true]), negatives, grouped=True)


class OgblFolder(OgbFolder):
    """Its graph has the held-out links too, so that they are never recommended."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._link_split = self.split_folders[0]
        self.split_folders = []

    def contents(self, part: Part) -> Any:
        if part == "edges":
            return [super().contents(part), fingerprint_files(_split_files(self._link_split))]
        return [super().contents(part), self._link_split if part == "labels" else None]

    def read(self, scratch: Path, memory: int) -> Database:
        database = super().read(scratch, memory)
        links = np.vstack(
            [part.links for part in read_link_split(self._link_split, database.nodes)]
        )
        if database.typed:
            raise InputError(
                f"{self.folder} has several types of node, and a split of links can name only "
                "one. Give its edges as tables."
            )
        [edges] = database.edge_tables
        streams = [*edges.streams, *EdgeArray.held(links.T, self._link_split).table().streams]
        edges = replace(edges, rows=edges.rows + len(links), streams=streams)
        name = database.name.replace("_", "-")
        return replace(
            database,
            tables=[*database.node_tables, edges],
            ogb_name=name if name in _EVALUATED and not database.synthetic else None,
            link_split=self._link_split,
        )
