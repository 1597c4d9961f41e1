"""PyG's graphs, by the attributes that they hold. PyG itself is never imported."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from satg_scale.data import checks, splits, whole
from satg_scale.data.asked import Asked
from satg_scale.data.base import Part, Reader, Source
from satg_scale.data.edge_sets import EdgeSet
from satg_scale.data.label_arrays import LabelArray
from satg_scale.data.tensors import as_features, as_labels, convert
from satg_scale.data.typed_graph import Labelled, NodeSet, TypedReader
from satg_scale.errors import InputError
from satg_scale.store import files

Store = Mapping[str, Any]
MASKS = ("train_mask", "val_mask", "test_mask")


class Hetero(Source):
    """A HeteroData."""

    def __init__(self, data: Any, asked: Asked) -> None:
        stores = {kind: store.to_dict() for kind, store in data.node_items()}
        self._saved = asked.saved
        self._edges, sizes, idle = _edge_arrays(data)
        nodes, self._features = {}, {}
        for kind in sorted({*stores, *sizes}):
            store, where = stores.get(kind, {}), f"data[{kind!r}].x"
            count = _count(store, sizes.get(kind, 0))
            self._features[kind] = x = as_features(store.get("x"), count)
            columns = checks.feature_names(x.shape, x.dtype, count, where)
            nodes[kind] = NodeSet(
                count, columns, partial(whole.dense_batches, x), whole.origin_of(x)
            )
        labelled, chosen = None, _labelled_type(stores, asked)
        if chosen is not None:
            store, where = stores[chosen], f"data[{chosen!r}]"
            split = partial(splits.from_masks, masks_of(store), nodes[chosen].count, where)
            labelled = Labelled(chosen, LabelArray.held(as_labels(store["y"]), f"{where}.y"), split)
        for kind, store in stores.items():
            used = ["x", *(("y", *MASKS) if kind == chosen else ())]
            idle += [f"{kind}.{name}" for name in unused(store, *used)]
        sets = [
            EdgeSet(*key, edges.shape[1], [partial(whole.edge_batches, edges)], f"data[{key}]")
            for key, edges in self._edges.items()
        ]
        self._reader = reader = TypedReader("graph", nodes, sets, labelled, asked)
        warnings = reader.metadata.warnings + unused_warnings("HeteroData", idle)
        reader.metadata = replace(reader.metadata, binary=True, warnings=warnings)

    def fingerprint(self, part: Part) -> str:
        metadata = self._reader.metadata
        if part == "edges":
            of: Any = [[key, whole.edges_digest(edges)] for key, edges in self._edges.items()]
        elif part == "features":
            of = [whole.features_digest(matrix) for matrix in self._features.values()]
        else:
            of = [metadata.labelled_type, whole.labels_digest(self._reader.labels())]
        return files.fingerprint([metadata.node_types, of, self._saved and vars(self._saved)])

    def open(self, scratch: Path, memory: int) -> Reader:
        return self._reader


def edges_key(store: Store) -> str | None:
    return next((key for key in ("edge_index", "adj_t", "adj") if store.get(key) is not None), None)


def masks_of(store: Store) -> list[Any]:
    return [convert(store.get(name)) for name in MASKS]


def unused(store: Store, *used: str | None) -> list[str]:
    """The arrays in a store, other than these."""
    return [name for name, value in store.items() if name not in used and _shape(value)]


def unused_warnings(holder: str, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [
        f"The {holder} has arrays that are not used: {', '.join(names)}. Those that are read are "
        "x, y, the masks, and edge_index or adj_t. Edge values and times are read from tables: see "
        "--edge-column and --time-column."
    ]


def _edge_arrays(
    data: Any,
) -> tuple[dict[tuple[str, str, str], np.ndarray], dict[str, int], list[str]]:
    """Each type's edges; the least size of each node type that they allow; and unused arrays."""
    arrays, sizes, idle = {}, dict[str, int](), list[str]()
    for triple, stored in sorted(data.edge_items(), key=lambda item: item[0]):
        store = stored.to_dict()
        key = edges_key(store)
        given = convert(store[key]) if key else np.empty((2, 0), np.int64)
        if isinstance(given, np.ndarray):
            axis = checks.edge_axis(given.shape, given.dtype, f"data[{triple}].{key}")
            edges = given if axis else given.T
            sides = [int(ends.max()) + 1 if ends.size else 0 for ends in edges]
        else:
            edges, sides = np.stack(given.nonzero()), given.shape
        step = -1 if key == "adj_t" else 1
        arrays[triple] = edges[::step]
        for kind, side in zip(triple[::2], sides[::step], strict=True):
            sizes[kind] = max(sizes.get(kind, 0), side)
        idle += [f"({', '.join(triple)}).{name}" for name in unused(store, key)]
    return arrays, sizes, idle


def _count(store: Store, implied: int) -> int:
    if store.get("num_nodes") is not None:
        return int(store["num_nodes"])
    shapes = (_shape(store.get(name)) for name in ("x", "y", *MASKS, "node_id", "n_id"))
    return next((int(shape[0]) for shape in shapes if shape), implied)


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value),)
    return tuple(
        value.sparse_sizes() if hasattr(value, "sparse_sizes") else getattr(value, "shape", ())
    )


def _labelled_type(stores: Mapping[str, Store], asked: Asked) -> str | None:
    """Where several types have a `y`, the one that has masks too."""
    found = [kind for kind, store in stores.items() if store.get("y") is not None]
    if asked.saved:
        return asked.saved.labelled_type if asked.saved.labelled_type in found else None
    found = [kind for kind in found if "train_mask" in stores[kind]] or found
    if found[1:]:
        raise InputError(
            f"Labels lie on one node type, and {', '.join(map(repr, found))} each have a y. Keep "
            f"the one to predict, and remove the others, as in del data[{found[1]!r}].y."
        )
    return found[0] if found else None
