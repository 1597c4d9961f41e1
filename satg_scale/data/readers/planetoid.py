"""Planetoid folders (ind.cora.allx and the rest), whose pickles are read without running code."""

import pickle
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from satg_scale.data.base import Part
from satg_scale.data.database import Database, DataTable
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import reading
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import (
    EdgeArray,
    NodeArray,
    label_table,
    node_table,
    split_table,
)
from satg_scale.data.source import DatabaseSource
from satg_scale.errors import InputError

SUFFIXES = ("allx", "tx", "ally", "ty", "graph", "test.index")
_PARTS = {"edges": (), "features": ("allx", "tx"), "labels": ("ally", "ty")}

_PER_CLASS, _VALIDATING = 20, 500  # The published split trains and validates on so many nodes.

_PLAIN = {"list": list, "dict": dict, "defaultdict": defaultdict}
_HOMES = {
    "ndarray": "numpy",
    "dtype": "numpy",
    "_reconstruct": "numpy._core.multiarray",
    "scalar": "numpy._core.multiarray",
    "_frombuffer": "numpy._core.numeric",
    "csr_matrix": "scipy.sparse",
    "csr_array": "scipy.sparse",
}


class _Unpickler(pickle.Unpickler):
    """Builds arrays, CSR matrices, lists and dictionaries, under their old and new names."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("__builtin__", "builtins", "collections") and name in _PLAIN:
            return _PLAIN[name]
        if module.partition(".")[0] in ("numpy", "scipy") and name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")


def _published_split(flags: np.ndarray, tested: np.ndarray, where: str) -> list[DataTable]:
    """Return the split, provided that the first nodes hold 20 of each class, as it requires."""
    train_end = _PER_CLASS * flags.shape[1]
    valid_end = train_end + _VALIDATING
    if (flags[:train_end].sum(axis=0) != _PER_CLASS).any() or (tested < valid_end).any():
        return []
    return [split_table([np.arange(train_end), np.arange(train_end, valid_end), tested], where)]


@dataclass
class Planetoid(DatabaseSource):
    folder: str
    name: str

    @property
    def _stem(self) -> str:
        return f"{self.folder}/ind.{self.name}"

    def contents(self, part: Part) -> Any:
        # The graph lists every node, and test.index places the rows of tx and ty.
        suffixes = ("graph", "test.index", *_PARTS[part])
        files = fingerprint_files(f"{self._stem}.{suffix}" for suffix in suffixes)
        return [files, _PER_CLASS, _VALIDATING] if part == "labels" else files

    def read(self, scratch: Path, memory: int) -> Database:
        stem = self._stem
        with reading(f"{stem}.test.index") as file:
            tested = np.array(file.read().split(), np.int64)
        edges, listed = self._edges()
        nodes = checks.node_count(max(listed, tested.max(initial=-1) + 1), f"{stem}.graph")
        features = NodeArray.held(self._placed("allx", "tx", tested, nodes), f"{stem}.allx")
        flags = self._placed("ally", "ty", tested, nodes).toarray() != 0
        labels = flags if (flags.sum(axis=1) > 1).any() else flags.argmax(axis=1)[:, None]
        labels = np.where(flags.any(axis=1, keepdims=True), labels, np.nan)
        return Database(
            name=self.name,
            tables=[node_table(nodes, features), EdgeArray.held(edges, f"{stem}.graph").table()],
            labels=label_table(NodeArray.held(labels, f"{stem}.ally"), nodes),
            splits=_published_split(flags, tested, f"{stem}.test.index"),
            splits_on_request=True,
        )

    def _edges(self) -> tuple[np.ndarray, int]:
        """Return the edges, and the number of nodes that the graph's dictionary implies."""

        def flatten(neighbours: dict[int, list[int]]) -> tuple[np.ndarray, int]:
            keys = np.fromiter(neighbours, np.int64)
            sources = np.repeat(keys, np.fromiter(map(len, neighbours.values()), np.int64))
            targets = np.fromiter(chain.from_iterable(neighbours.values()), np.int64)
            return np.stack([sources, targets]), int(keys.max(initial=-1)) + 1

        return self._unpickle("graph", flatten)

    def _placed(self, first: str, second: str, tested: np.ndarray, nodes: int) -> Any:
        """Put the rows of `first` in order and those of `second` at `tested`. Others get zeros."""

        def checked(value: Any) -> Any:
            matrix = csr_array(value)
            matrix.check_format()
            return matrix

        top, rest = self._unpickle(first, checked), self._unpickle(second, checked)
        rows = np.concatenate([np.arange(top.shape[0]), tested])
        if rest.shape != (len(tested), top.shape[1]) or len(np.unique(rows)) != len(rows):
            raise InputError(
                f"{self._stem}.{first}, .{second} and .test.index do not fit together: "
                f"shapes {top.shape} and {rest.shape}, for {len(np.unique(tested)):,} test nodes. "
                "Download the data set again."
            )
        checks.rows_within(rows, nodes, f"{self._stem}.{first} or .test.index")
        place = csr_array(
            (np.ones(len(rows), bool), (rows, np.arange(len(rows)))), (nodes, len(rows))
        )
        return place @ vstack([top, rest], "csr")

    def _unpickle(self, suffix: str, convert: Any) -> Any:
        url = f"{self._stem}.{suffix}"
        with reading(url) as file:
            try:
                return convert(_Unpickler(file, encoding="latin1").load())
            except (pickle.UnpicklingError, TypeError, AttributeError, LookupError) as error:
                raise InputError(
                    f"{url} is not a Planetoid file: {error}. Download the data set again."
                ) from error
