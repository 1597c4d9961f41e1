"""Which labelled nodes train, validate and test. It depends on ids and the seed alone."""

from dataclasses import dataclass

import numpy as np
import xxhash

from satg_scale.data.base import NONE, SPLITS, TEST, TRAIN, UNLABELLED, VALID
from satg_scale.data.times import BY_TIME
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.examples import labelled_in
from satg_scale.graph.timeline import split_by_time
from satg_scale.graph.visible_labels import VisibleLabels
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Settings
from satg_scale.store import Table, files

FRACTIONS = (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Split:
    codes: Table  # an index into SPLITS for each case
    training: VisibleLabels  # without the labels outside the training split
    counts: np.ndarray  # (splits, classes); one column where labels are not classes


def choose_split(dataset: Dataset, settings: Settings) -> np.ndarray:
    """By the setting; without one, the data's own split, or else 60/20/20 within each class."""
    seed, given = settings.train.seed, settings.train.split
    rows, codes = (
        np.flatnonzero(labelled_in(dataset.labels)),
        np.zeros(dataset.keys.rows, np.int8),
    )
    if dataset.timeline and len(rows):
        codes[rows] = split_by_time(dataset.metadata, dataset.timeline.times.take(rows), given)
    elif given and given.startswith(BY_TIME):
        raise InputError(f"--split {given} needs each label's time: add --label-time-column.")
    elif given is None and dataset.splits is not None:
        codes[rows] = dataset.splits.take(rows)[:, seed % dataset.splits.width]
    elif (fractions := fractions_of(given)) is not None:
        random = draws(dataset.graph.keys.take(rows), "split", seed)
        codes[rows] = stratified(dataset.labels.take(rows), random, fractions)
    else:
        codes[rows] = _from_file(str(given), dataset, settings)[rows]
    return codes


def count_split(dataset: Dataset, codes: np.ndarray) -> np.ndarray:
    """Labelled nodes by split and class."""
    labels, classes = dataset.labels, 1 if dataset.values else len(dataset.classes)
    return np.sum(
        [count_labels(labels.read(c), codes[labels.span(c)], classes) for c in labels.chunks], 0
    )


def count_labels(labels: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    known = labels != UNLABELLED
    cells = codes[known].astype(np.int32) * classes + labels[known]
    return np.bincount(cells, minlength=len(SPLITS) * classes).reshape(len(SPLITS), classes)


def check_trainable(name: str, counts: np.ndarray, classes: bool = True) -> None:
    if not counts.any():
        raise InputError(f"{name} has no labels, so there is nothing to train on.")
    if not classes and not counts[TRAIN].any():
        raise InputError(f"{name} has no labelled training node. Check the labels and --split.")
    if (classes and counts.shape[1] < 2) or not counts[TRAIN].any():
        raise InputError(
            f"{name} has {counts.shape[1]} class(es) and "
            f"{counts[TRAIN].sum()} labelled training node(s). Training needs two classes and "
            "some training nodes: check the labels and --split."
        )


def store_split(workspace: Workspace, dataset: Dataset, codes: np.ndarray) -> Split:
    def training(chunk: int) -> np.ndarray:
        return np.where(codes[labels.span(chunk)] == TRAIN, labels.read(chunk), UNLABELLED)

    def training_values(chunk: int) -> np.ndarray:
        return np.where(
            codes[labels.span(chunk), None] == TRAIN, dataset.targets.read(chunk), np.nan
        )

    labels, values, digest = dataset.labels, dataset.values, xxhash.xxh3_64()
    for chunk in labels.chunks:
        digest.update(training(chunk).data)
    recipe = [labels.chunk_rows, files.checksum(codes.data), digest.hexdigest()]
    recipe += [values.digest] if values else []
    with workspace.stage("split", "split", recipe=recipe) as stage:
        split = Split(
            stage.table("codes", dataset.labels, np.int8),
            VisibleLabels(
                stage.table("training-labels", labels, np.int32),
                values and stage.table("training-values", labels, values.dtype, values.width),
            ),
            count_split(dataset, codes),
        )
        if not stage.complete:
            stage.put(split.codes, codes)
            stage.put(split.training.codes, training)
            if split.training.values:
                stage.put(split.training.values, training_values)
    return split


def stratified(labels: np.ndarray, random: np.ndarray, fractions: tuple[float, ...]) -> np.ndarray:
    """Cut each class at the same fractions, in the order of its nodes' draws."""
    order = np.flatnonzero(labels != UNLABELLED)
    order = order[np.lexsort((random[order], labels[order]))]
    sizes = np.bincount(labels[order])
    firsts = np.cumsum(sizes) - sizes
    position = (np.arange(len(order)) - np.repeat(firsts, sizes) + 0.5) / np.repeat(sizes, sizes)
    codes = np.zeros(len(labels), np.int8)
    codes[order] = np.array([TRAIN, VALID, TEST, NONE], np.int8)[
        np.searchsorted(np.cumsum(fractions), position)
    ]
    return codes


def fractions_of(given: str | None) -> tuple[float, ...] | None:
    """The fractions that --split names, or None if it names a file or times."""
    if given is None:
        return FRACTIONS
    if given.startswith(BY_TIME):
        return None
    try:
        fractions = tuple(map(float, given.replace("/", ",").split(",")))
    except ValueError:
        if files.exists(given):
            return None
        raise InputError(f"--split {given} is neither a file nor fractions: 0.6,0.2,0.2.") from None
    if len(fractions) != 3 or min(fractions) < 0 or not 0 < sum(fractions) <= 1 + 1e-9:
        raise InputError(
            f"--split {given}: give three fractions, for train, valid and test, that add up to 1 "
            "at most, such as 0.6,0.2,0.2."
        )
    return fractions


def _repeated(rows: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(rows, return_counts=True)
    return distinct[counts > 1]


def _from_file(url: str, dataset: Dataset, settings: Settings) -> np.ndarray:
    from satg_scale.data.splits import read_split_file
    from satg_scale.data.tables.splits import read_split_table

    in_folder = (f"{url}/train.csv.gz", f"{url}/split_dict.pt")
    if url.lower().endswith((".npz", ".pt")) or any(map(files.exists, in_folder)):
        ids, listed = read_split_file(url)
    else:
        ids, listed = read_split_table(url, settings.tables)
    rows = dataset.ids.find(ids, url)
    if len(twice := _repeated(rows)):
        examples = ", ".join(map(repr, dataset.ids.take(twice[:3])))
        raise InputError(f"{url} lists {len(twice):,} id(s) twice: {examples}. List each once.")
    codes = np.zeros(dataset.graph.nodes, np.int8)
    codes[rows] = listed
    return codes
