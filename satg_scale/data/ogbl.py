"""OGB link-property folders: the training edges in raw/, and a split with its negatives."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data import checks
from satg_scale.data.base import EdgeStream, Labels, Part, Reader
from satg_scale.data.inputs import absolute, fingerprint_files, names_in
from satg_scale.data.ogb import BINARY_LABELS, LABELS, OgbFolder
from satg_scale.data.splits import SPLIT_DICT, load_saved
from satg_scale.errors import InputError
from satg_scale.store.files import fingerprint

_EVALUATED = ("ogbl-ppa", "ogbl-collab", "ogbl-citation2", "ogbl-ddi", "ogbl-vessel")
_HELD_OUT = ("valid", "test")
_FIX = (
    "For validation and for test, save a dict of integer arrays: 'edge' and 'edge_neg', each "
    "(pairs, 2); or 'source_node', 'target_node' and 'target_node_neg'."
)


class LinkTestSet(NamedTuple):
    """Pairs to judge a model on, as rows of (source, target)."""

    links: np.ndarray
    negatives: np.ndarray
    grouped: bool = False  # each link in turn has as many negatives of its own


def holds_links(folder: str) -> bool:
    """Whether an OGB folder has no labels, and a split in .pt files."""
    unlabelled = {LABELS, BINARY_LABELS}.isdisjoint(names_in(f"{folder}/raw"))
    splits = (names_in(f"{folder}/split/{name}") for name in names_in(f"{folder}/split"))
    named = folder.rpartition("/")[2].startswith("ogbl")
    return unlabelled and any("valid.pt" in n or (named and SPLIT_DICT in n) for n in splits)


def read_link_split(folder: str, nodes: int) -> list[LinkTestSet]:
    """Validation and test, from a folder such as split/time."""
    urls = _split_files(absolute(folder))
    if urls[1:]:
        return [_trial(load_saved(url, _FIX), url, nodes) for url in urls]
    saved = load_saved(urls[0], _FIX)
    parts = [saved.get(name) if isinstance(saved, dict) else None for name in _HELD_OUT]
    return [_trial(part, urls[0], nodes) for part in parts]


def _split_files(folder: str) -> list[str]:
    names = names_in(folder)
    wanted = [SPLIT_DICT] if SPLIT_DICT in names else [f"{name}.pt" for name in _HELD_OUT]
    if not set(wanted) <= set(names):
        raise InputError(
            f"{folder} is no split of links: a folder with valid.pt and test.pt, or with "
            f"{SPLIT_DICT}. {_FIX}"
        )
    return [f"{folder}/{name}" for name in wanted]


def _trial(saved: Any, url: str, nodes: int) -> LinkTestSet:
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
    true, false = rows("target_node", len(sources)), rows("target_node_neg", len(sources), None)
    negatives = np.column_stack([sources.repeat(false.shape[1]), false.ravel()])
    return LinkTestSet(np.column_stack([sources, true]), negatives, grouped=True)


class OgblFolder(OgbFolder):
    """Its graph has the held-out links too, so that they are never recommended."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.link_split, self.split_folders = self.split_folders[0], []

    def fingerprint(self, part: Part) -> str:
        held_out = fingerprint_files(_split_files(self.link_split)) * (part == "edges")
        place = self.link_split * (part == "labels")
        return fingerprint([super().fingerprint(part), held_out, place])

    def open(self, scratch: Path, memory: int) -> Reader:
        return _WithHeldOut(super().open(scratch, memory), self.link_split)


class _WithHeldOut(Reader):
    def __init__(self, training: Reader, split: str) -> None:
        self._training, metadata = training, training.metadata
        self._links = np.vstack([each.links for each in read_link_split(split, metadata.nodes)])
        name = metadata.name.replace("_", "-")
        self.metadata = replace(
            metadata,
            edge_rows=metadata.edge_rows + len(self._links),
            ogb_name=name if name in _EVALUATED and not metadata.synthetic else None,
            link_split=split,
        )

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield from self._training.edges()
        yield from self._held_out()

    def edge_streams(self) -> list[EdgeStream]:
        return [*self._training.edge_streams(), self._held_out]

    def features(self) -> Iterator[np.ndarray]:
        return self._training.features()

    def labels(self) -> Labels:
        return self._training.labels()

    def _held_out(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield self._links[:, 0], self._links[:, 1]
