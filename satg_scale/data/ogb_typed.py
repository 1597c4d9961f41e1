"""OGB's heterogeneous layouts: CSV files as in ogbn-mag, or the arrays of its DatasetSaver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from satg_scale.data import checks, gzip_csv, splits
from satg_scale.data.archive import Archive, Pairs
from satg_scale.data.asked import Asked
from satg_scale.data.base import Part
from satg_scale.data.centring import to_float32
from satg_scale.data.edge_sets import EdgeSet
from satg_scale.data.inputs import fingerprint_files, names_in
from satg_scale.data.label_arrays import LabelArray
from satg_scale.data.typed_graph import Labelled, NodeSet, TypedReader
from satg_scale.errors import InputError
from satg_scale.store import files

_COUNTS, _TRIPLES = "num-node-dict.csv.gz", "triplet-type-list.csv.gz"
_HAS_LABEL, _FEATURES = "nodetype-has-label.csv.gz", "node-feat.csv.gz"
_EDGES = ("edge.csv.gz", "num-edge-list.csv.gz")
_ARRAYS = {
    "edges": ("edge_index_dict.npz", "num_edges_dict.npz"),
    "features": ("node_feat_dict.npz",),
    "labels": ("node-label.npz",),
}
_ARRAY_COUNTS = "num_nodes_dict.npz"
SIGNS = {_COUNTS, _TRIPLES, _ARRAYS["edges"][0]}


class TypedFolder(ABC):
    binary: bool

    def __init__(self, folder: str, split_folders: list[str], asked: Asked) -> None:
        self._raw, self._split_folders, self._asked = f"{folder}/raw", split_folders, asked
        self._files = names_in(self._raw)

    @staticmethod
    def of(folder: str, split_folders: list[str], asked: Asked) -> "TypedFolder":
        binary = _ARRAYS["edges"][0] in names_in(f"{folder}/raw")
        return (_Binary if binary else _Csv)(folder, split_folders, asked)

    def fingerprint(self, part: Part) -> str:
        """The files' paths count too, as they name the types."""
        names, saved = self._files_of(part), self._asked.saved
        urls = [f"{self._raw}/{name}" for name in names]
        if part == "labels" and (kind := self._labelled_type()):
            urls += [url for at in self._split_folders for url in splits.ogb_split_files(at, kind)]
        return files.fingerprint([names, fingerprint_files(urls), saved and vars(saved)])

    def open(self, name: str, scratch: Path) -> TypedReader:
        counts, labelled = self._counts(), None
        if kind := self._labelled_type():
            if kind not in counts:
                raise InputError(
                    f"{self._raw} has labels for {kind!r}, and its node types are "
                    f"{', '.join(counts)}. Download or export the graph again."
                )
            split = partial(splits.from_ogb_folders, self._split_folders, counts[kind], kind)
            labelled = Labelled(kind, self._labels(kind, counts[kind]), split)
        nodes = {kind: self._nodes(kind, count, scratch) for kind, count in counts.items()}
        return TypedReader(name, nodes, self._edges(), labelled, self._asked)

    def _labelled_type(self) -> str | None:
        found, saved = self._types_with_labels(), self._asked.saved
        if saved:
            return saved.labelled_type if saved.labelled_type in found else None
        if found[1:]:
            raise InputError(
                f"Labels lie on one node type, and in {self._raw} {', '.join(map(repr, found))} "
                "each have some. Export the graph with those of the type to predict."
            )
        return found[0] if found else None

    @abstractmethod
    def unused(self) -> list[str]:
        """The files of further values of nodes and edges."""

    @abstractmethod
    def _files_of(self, part: Part) -> list[str]: ...

    @abstractmethod
    def _counts(self) -> dict[str, int]: ...

    @abstractmethod
    def _nodes(self, kind: str, count: int, scratch: Path) -> NodeSet: ...

    @abstractmethod
    def _edges(self) -> list[EdgeSet]: ...

    @abstractmethod
    def _types_with_labels(self) -> list[str]: ...

    @abstractmethod
    def _labels(self, kind: str, count: int) -> LabelArray: ...


class _Csv(TypedFolder):
    binary = False

    def unused(self) -> list[str]:
        folders = [f"node-feat/{kind}" for kind in self._counts()] + [*self._relations()]
        found = {name for folder in folders for name in names_in(f"{self._raw}/{folder}")}
        return sorted(found - {_FEATURES, *_EDGES, "edge_reltype.csv.gz"})

    def _files_of(self, part: Part) -> list[str]:
        if part == "edges":
            names = [f"{folder}/{name}" for folder in self._relations() for name in _EDGES]
        elif part == "features":
            names = [name for kind in self._counts() if (name := self._features(kind))]
        else:
            names = [_label_file(kind) for kind in self._types_with_labels()]
        return [_COUNTS, *names]

    def _counts(self) -> dict[str, int]:
        url = f"{self._raw}/{_COUNTS}"
        counts = _by_type(url)
        if not all(count.isdecimal() for count in counts.values()):
            raise InputError(f"{url} has a count that is not a whole number. Export it again.")
        return {kind: int(count) for kind, count in counts.items()}

    def _nodes(self, kind: str, count: int, scratch: Path) -> NodeSet:
        if not (name := self._features(kind)):
            return NodeSet(count)
        shape = count, gzip_csv.count_columns(url := f"{self._raw}/{name}")
        columns = checks.feature_names(shape, np.dtype(np.float32), count, url)
        return NodeSet(count, columns, partial(_csv_features, url, shape))

    def _edges(self) -> list[EdgeSet]:
        sets = []
        for folder, (source, name, target) in self._relations().items():
            url, counted = (f"{self._raw}/{folder}/{each}" for each in _EDGES)
            rows = checks.only_count(gzip_csv.read_column(counted, np.int64), counted)
            sets.append(EdgeSet(source, name, target, rows, [partial(_csv_edges, url, rows)], url))
        return sets

    def _types_with_labels(self) -> list[str]:
        flags = _by_type(f"{self._raw}/{_HAS_LABEL}") if _HAS_LABEL in self._files else {}
        return [kind for kind, flag in flags.items() if flag.lower() in ("true", "1")]

    def _labels(self, kind: str, count: int) -> LabelArray:
        return LabelArray.in_csv(f"{self._raw}/{_label_file(kind)}", count)

    def _features(self, kind: str) -> str | None:
        held = _FEATURES in names_in(f"{self._raw}/node-feat/{kind}")
        return f"node-feat/{kind}/{_FEATURES}" if held else None

    def _relations(self) -> dict[str, list[str]]:
        """Each edge type's folder, and its triple."""
        rows = gzip_csv.read_words(url := f"{self._raw}/{_TRIPLES}")
        return {f"relations/{'___'.join(row)}": _triple(row, url) for row in sorted(rows)}


class _Binary(TypedFolder):
    binary = True

    def unused(self) -> list[str]:
        used = {_ARRAY_COUNTS, "edge_reltype.npz", *(n for part in _ARRAYS.values() for n in part)}
        return [name for name in self._files if name.endswith(".npz") and name not in used]

    def _files_of(self, part: Part) -> list[str]:
        return [_ARRAY_COUNTS, *(name for name in _ARRAYS[part] if name in self._files)]

    def _counts(self) -> dict[str, int]:
        counts = Archive(f"{self._raw}/{_ARRAY_COUNTS}")
        return {kind: checks.only_count(counts.load(kind), counts.url) for kind in counts.names}

    def _nodes(self, kind: str, count: int, scratch: Path) -> NodeSet:
        if not (archive := self._archive("features")) or kind not in archive:
            return NodeSet(count)
        shape, _, dtype = archive.header(kind)
        columns = checks.feature_names(shape, dtype, count, archive.where(kind))
        return NodeSet(count, columns, partial(archive.rows, kind, scratch), archive.origin(kind))

    def _edges(self) -> list[EdgeSet]:
        edges, counts = (Archive(f"{self._raw}/{name}") for name in _ARRAYS["edges"])
        sets = []
        for key in counts.names:
            source, name, target = _triple(key.split("___"), counts.url)
            rows, (shape, _, dtype) = (
                checks.only_count(counts.load(key), counts.url),
                edges.header(key),
            )
            checks.declared_edges(shape, dtype, rows, edges.where(key))
            streams = edges.streams([key], rows, partial(edges.pairs, key, 1))
            sets.append(EdgeSet(source, name, target, rows, streams, edges.where(key)))
        return sets

    def _types_with_labels(self) -> list[str]:
        return archive.names if (archive := self._archive("labels")) else []

    def _labels(self, kind: str, count: int) -> LabelArray:
        return LabelArray.archived(Archive(f"{self._raw}/{_ARRAYS['labels'][0]}"), kind)

    def _archive(self, part: Part) -> Archive | None:
        name = _ARRAYS[part][0]
        return Archive(f"{self._raw}/{name}") if name in self._files else None


def _by_type(url: str) -> dict[str, str]:
    """From a header of node types, and a row for each graph."""
    rows = gzip_csv.read_words(url)
    if len(rows) != 2 or len(rows[0]) != len(rows[1]):
        raise InputError(
            f"{url} is not a header of node types and one row of values. Use an ogbn data set, or "
            "export a single graph."
        )
    return dict(zip(*rows, strict=True))


def _triple(parts: list[str], where: str) -> list[str]:
    if len(parts) != 3:
        raise InputError(
            f"{where} has the edge type {parts}, which is not a source's type, a name and a "
            "target's type. Export the graph again."
        )
    return parts


def _label_file(kind: str) -> str:
    return f"node-label/{kind}/node-label.csv.gz"


def _csv_edges(url: str, rows: int) -> Pairs:
    for batch in checks.counted(gzip_csv.read_batches(url, np.int64, 2), rows, url):
        yield batch[:, 0], batch[:, 1]


def _csv_features(
    url: str, shape: tuple[int, int], origin: list[float] | None
) -> Iterator[np.ndarray]:
    batches = gzip_csv.read_batches(url, np.float64 if origin else np.float32, shape[1])
    return (to_float32(batch, origin) for batch in checks.counted(batches, shape[0], url))
