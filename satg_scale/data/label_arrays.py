"""An array with a row for each node, read as classes, numbers to predict or several labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data import gzip_csv
from satg_scale.data.archive import Archive
from satg_scale.data.asked import Asked
from satg_scale.data.base import BATCH_BYTES, MAX_CLASSES, MAX_LABELS, UNLABELLED, Labels
from satg_scale.data.checks import examples
from satg_scale.errors import InputError

Remarks = tuple[list[str], list[str]]  # notes, and warnings
_MANY_WHOLE = 30  # classes that are whole numbers, from which they may be counts


@dataclass(frozen=True)
class LabelArray:
    where: str
    shape: tuple[int, ...]
    load: Callable[[], Any]  # a NumPy array or a SciPy matrix
    batches: Callable[[], Iterable[np.ndarray]] | None = None  # of one column, if it is streamed

    @classmethod
    def held(cls, values: Any, where: str) -> "LabelArray":
        return cls(where, values.shape, partial(_dense, values))

    @classmethod
    def archived(cls, archive: Archive, name: str) -> "LabelArray":
        load, batches = partial(archive.load, name), partial(archive.flat, name, BATCH_BYTES // 8)
        return cls(archive.where(name), archive.header(name).shape, load, batches)

    @classmethod
    def in_csv(cls, url: str, nodes: int) -> "LabelArray":
        columns = gzip_csv.count_columns(url)
        how = url, np.float64 if columns == 1 else np.float32, columns
        load, batches = partial(gzip_csv.read_all, *how), partial(gzip_csv.read_batches, *how)
        return cls(url, (nodes, columns), load, batches)

    def remarks(self, nodes: int, asked: Asked) -> Remarks:
        """What to tell the user of how the labels are read. A later graph's do not matter."""
        task = asked.label_task
        several = self._is_matrix(self.shape, nodes, task)
        if asked.saved:
            return [], []
        if several:
            return self._of_flags(self._flags(self.load()))
        seen = self._distinct()
        if task == "regress" or (task == "auto" and _fractional(seen).any()):
            return self._of_numbers(seen)
        seen = seen[seen != -1]
        if task != "auto" or len(seen) < _MANY_WHOLE or (np.diff(seen) == 1).all():
            return [], []
        return [], [
            f"{self.where} has {len(seen):,} distinct whole numbers with gaps between them, and "
            "each was taken for a class. If they are counts or amounts, pass --task regress; if "
            "not, --task classify."
        ]

    def read(self, nodes: int, asked: Asked) -> Labels:
        task, given = asked.label_task, self.load()
        if self._is_matrix(given.shape, nodes, task):
            return Labels.of_values("multilabel", self._flags(given), list(range(given.shape[1])))
        values, known = self._known(given.reshape(nodes))
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise InputError(f"{self.where} holds infinite values. Write NaN for an unknown label.")
        odd = values[_fractional(values)]
        if len(odd) and task in ("classify", "multilabel"):
            raise InputError(
                f"{self.where} holds values such as {examples(odd)}, which are not classes. Give "
                "whole numbers or text, or pass --task regress."
            )
        if len(odd) or (task == "regress" and values.dtype.kind != "U"):
            numbers = np.full((nodes, 1), np.nan)
            numbers[known, 0] = values
            return Labels.of_values("regress", numbers, ["label"])
        return self._classes(values, known)

    def _is_matrix(self, shape: tuple[int, ...], nodes: int, task: str) -> bool:
        if len(shape) > 2 or shape[:1] != (nodes,) or 0 in shape[1:]:
            raise InputError(
                f"{self.where} has shape {shape}, but the graph has {nodes:,} nodes. "
                "Give one label for each node, with -1 or NaN where it is unknown."
            )
        if shape[1:] in ((), (1,)):
            return False
        if task in ("classify", "regress"):
            raise InputError(
                f"{self.where} is a label matrix of shape {shape}, and --task {task} takes one "
                "column. Give that, or the argmax of one-hot rows; or pass --task multilabel."
            )
        if shape[1] > MAX_LABELS:
            raise InputError(
                f"{self.where} has {shape[1]:,} label columns and the limit is {MAX_LABELS:,}. "
                "Leave out rare ones."
            )
        return True

    def _flags(self, matrix: np.ndarray) -> np.ndarray:
        if matrix.dtype == object:
            values, known = self._known(matrix.ravel())
            if values.dtype.kind in "biuf":
                matrix = np.full(matrix.shape, np.nan)
                matrix[known.reshape(matrix.shape)] = values
        odd = matrix.ravel()
        if matrix.dtype.kind in "biuf":
            odd = matrix[(matrix != 0) & (matrix != 1) & ~np.isnan(matrix)]
        if len(odd):
            raise InputError(
                f"{self.where} is a label matrix with values such as {examples(odd.astype(str))}. "
                "Several labels are 0 or 1, or NaN where unknown. --task regress takes one column."
            )
        return matrix

    def _known(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels other than NaN, None and empty text, and a mask of whose they are."""
        known = np.ones(len(labels), bool)
        if labels.dtype.kind in "OST":
            labels, known = _without_nulls(labels, self.where)
        if labels.dtype.kind not in "biufU":
            raise InputError(f"{self.where} holds {labels.dtype} values. Give numbers or text.")
        given = labels != "" if labels.dtype.kind == "U" else ~np.isnan(labels)
        known[known.copy()] = given
        return labels if given.all() else labels[given], known

    def _classes(self, values: np.ndarray, known: np.ndarray) -> Labels:
        if values.dtype.kind in "if":
            known[known.copy()] = given = values != -1
            values = values[given]
        classes, codes = np.unique(values), np.full(len(known), UNLABELLED, np.int32)
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{self.where} has {len(classes):,} distinct labels and the limit is "
                f"{MAX_CLASSES:,}. If they are amounts and not classes, pass --task regress."
            )
        codes[known] = np.searchsorted(classes, values)
        return Labels(
            codes, [*map(int, classes)] if classes.dtype.kind == "f" else classes.tolist()
        )

    def _distinct(self) -> np.ndarray:
        """The numbers in one column, in order; or some, if there are too many for classes."""
        seen = np.empty(0)
        for batch in self.batches() if self.batches else [self.load()]:
            values = self._known(batch.ravel())[0]
            if values.dtype.kind == "U" or len(seen) > MAX_CLASSES + 1:
                break
            seen = np.union1d(seen, np.unique(values))
        return seen

    def _of_numbers(self, seen: np.ndarray) -> Remarks:
        lone = seen[seen < 0].tolist() == [-1] and len(seen) > 3
        doubt = (
            f"{self.where} has no negative value but -1, which is read as a number. If it means "
            "unlabelled, write NaN in its place."
        )
        return [f"{self.where} is read as numbers to predict (--task regress)"], [doubt] * lone

    def _of_flags(self, matrix: np.ndarray) -> Remarks:
        one_hot = np.count_nonzero(matrix == 1, axis=1).max(initial=0) == 1
        doubt = (
            f"The rows of {self.where} are one-hot, and each column was taken for a label of its "
            "own. If a node has just one class, give their argmax."
        )
        note = f"{self.where} is read as {matrix.shape[1]:,} labels a node (--task multilabel)"
        return [note], [doubt] * int(one_hot)


def read_labels(labels: LabelArray | None, nodes: int, asked: Asked) -> Labels:
    return labels.read(nodes, asked) if labels else Labels(np.full(nodes, UNLABELLED, np.int32), [])


def remarks_on(labels: LabelArray | None, nodes: int, asked: Asked) -> Remarks:
    return labels.remarks(nodes, asked) if labels else ([], [])


def _dense(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def _fractional(values: np.ndarray) -> np.ndarray:
    return values != values.round() if values.dtype.kind == "f" else np.zeros(len(values), bool)


def _without_nulls(labels: np.ndarray, where: str) -> tuple[np.ndarray, np.ndarray]:
    """Python objects as an array of one type, less None and NaN, and a mask of those kept."""
    try:
        column = pa.array(labels, from_pandas=True)
        kept = column.drop_null()
        if kept.type in (pa.string(), pa.binary(), pa.null()):
            values = kept.cast(pa.string()).to_numpy(zero_copy_only=False).astype(str)
        else:
            values = kept.to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise InputError(
            f"{where} cannot be read as labels ({error}). Give all numbers or all text."
        ) from error
    return values, column.is_valid().to_numpy(zero_copy_only=False)
