"""Which labelled nodes train, validate and test. It depends on ids and the seed alone."""

from dataclasses import dataclass

import numpy as np
import xxhash

from satg_scale.data.base import NONE, SPLITS, TEST, TRAIN, UNLABELLED, VALID
from satg_scale.data.temporal.times import BY_TIME
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.examples import labelled_in
from satg_scale.graph.timeline import split_by_time
from satg_scale.graph.visible_labels import VisibleLabels
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Settings
from satg_scale.settings.groups import PUBLIC
from satg_scale.store import Table, files

FRACTIONS = (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Split:
    codes: Table  # An index into SPLITS for each row of the labels.
    training: VisibleLabels  # The labels of the training split alone.
    counts: np.ndarray  # By split and class. It has one column where labels are not classes.


def choose_split(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Follow --split, or else the data's own split, or else split each class 60/20/20."""
    seed = settings.train.seed
    given = settings.train.split
    is_own = follows_own_split(settings, dataset.splits is not None, dataset.splits_on_request)
    rows = np.flatnonzero(labelled_in(dataset.labels))
    codes = np.zeros(dataset.keys.rows, np.int8)
    if dataset.timeline and len(rows):
        codes[rows] = split_by_time(dataset.metadata, dataset.timeline.times.take(rows), given)
    elif given and given.startswith(BY_TIME):
        raise InputError(f"--split {given} needs each label's time: add --label-time-column.")
    elif is_own and dataset.splits is not None:
        codes[rows] = dataset.splits.take(rows)[:, seed % dataset.splits.width]
    elif (fractions := fractions_of(given)) is not None:
        random = draws(dataset.graph.keys.take(rows), "split", seed)
        codes[rows] = stratified(dataset.labels.take(rows), random, fractions)
    else:
        codes[rows] = _from_file(str(given), dataset, settings)[rows]
    return codes


def follows_own_split(settings: Settings, exists: bool, on_request: bool) -> bool:
    """Return whether to use the split that came with the data."""
    given = settings.train.split
    if given == PUBLIC and not exists:
        raise InputError(
            "--split public: the data came with no split of its own. Give fractions such as "
            "0.6,0.2,0.2, or a file."
        )
    return given == PUBLIC or (given is None and exists and not on_request)


def count_split(dataset: Dataset, codes: np.ndarray) -> np.ndarray:
    """Count the labelled examples by split and class."""
    labels = dataset.labels
    classes = 1 if dataset.values else len(dataset.classes)
    counts = [
        count_labels(labels.read(chunk), codes[labels.span(chunk)], classes)
        for chunk in labels.chunks
    ]
    return np.sum(counts, axis=0)


def count_labels(labels: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    labelled = labels != UNLABELLED
    cells = codes[labelled].astype(np.int32) * classes + labels[labelled]
    return np.bincount(cells, minlength=len(SPLITS) * classes).reshape(len(SPLITS), classes)


def count_tags(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Count the examples that have each of several labels, by split."""
    parts = range(len(SPLITS))
    return np.array([np.count_nonzero(values[codes == part] == 1, axis=0) for part in parts])


def check_trainable(name: str, counts: np.ndarray, classes: bool = True) -> None:
    if not counts.any():
        raise InputError(f"{name} has no labels, so there is nothing to train on.")
    if not classes and not counts[TRAIN].any():
        raise InputError(f"{name} has no labelled training node. Check the labels and --split.")
    if (classes and counts.shape[1] < 2) or not counts[TRAIN].any():
        raise InputError(
            f"{name} has {counts.shape[1]} class(es) and "
            f"{counts[TRAIN].sum()} labelled training node(s). Training needs two classes and "
            "some training nodes: check the labels and --split. If only the positives are "
            "labelled, label the negatives too."
        )


def store_split(workspace: Workspace, dataset: Dataset, codes: np.ndarray) -> Split:
    labels = dataset.labels
    values = dataset.values

    def training_labels(chunk: int) -> np.ndarray:
        return np.where(codes[labels.span(chunk)] == TRAIN, labels.read(chunk), UNLABELLED)

    def training_values(chunk: int) -> np.ndarray:
        trains = codes[labels.span(chunk), None] == TRAIN
        return np.where(trains, dataset.targets.read(chunk), np.nan)

    digest = xxhash.xxh3_64()
    for chunk in labels.chunks:
        digest.update(training_labels(chunk).data)
    recipe = [labels.chunk_rows, files.checksum(codes.data), digest.hexdigest()]
    if values:
        recipe.append(values.digest)
    with workspace.stage("split", "split", recipe=recipe) as stage:
        stored_codes = stage.table("codes", labels, np.int8)
        training = VisibleLabels(
            stage.table("training-labels", labels, np.int32),
            values and stage.table("training-values", labels, values.dtype, values.width),
        )
        if not stage.complete:
            stage.put(stored_codes, codes)
            stage.put(training.codes, training_labels)
            if training.values:
                stage.put(training.values, training_values)
    return Split(stored_codes, training, count_split(dataset, codes))


def stratified(labels: np.ndarray, random: np.ndarray, fractions: tuple[float, ...]) -> np.ndarray:
    """Cut each class at the same fractions, in the order of its nodes' draws."""
    order = np.flatnonzero(labels != UNLABELLED)
    order = order[np.lexsort((random[order], labels[order]))]
    sizes = np.bincount(labels[order])
    starts = np.cumsum(sizes) - sizes
    rank = np.arange(len(order)) - np.repeat(starts, sizes)
    quantile = (rank + 0.5) / np.repeat(sizes, sizes)
    splits = np.array([TRAIN, VALID, TEST, NONE], np.int8)
    codes = np.zeros(len(labels), np.int8)
    codes[order] = splits[np.searchsorted(np.cumsum(fractions), quantile)]
    return codes


def fractions_of(given: str | None) -> tuple[float, ...] | None:
    """Return the fractions that --split names, or None if it names another kind of split."""
    if given is None:
        return FRACTIONS
    if given == PUBLIC or given.startswith(BY_TIME):
        return None
    try:
        fractions = tuple(map(float, given.replace("/", ",").split(",")))
    except ValueError:
        if files.exists(given):
            return None
        raise InputError(
            f"--split {given} is neither a file nor fractions: 0.6,0.2,0.2. For the data's own "
            "split, give --split public."
        ) from None
    if len(fractions) != 3 or min(fractions) < 0 or not 0 < sum(fractions) <= 1 + 1e-9:
        raise InputError(
            f"--split {given}: give three fractions, for train, valid and test, that add up to 1 "
            "at most, such as 0.6,0.2,0.2."
        )
    return fractions


def _from_file(url: str, dataset: Dataset, settings: Settings) -> np.ndarray:
    from satg_scale.data.readers.split_files import read_split_file
    from satg_scale.data.readers.tables.nodes.standalone import read_split_table

    in_folder = (f"{url}/train.csv.gz", f"{url}/split_dict.pt")
    if url.lower().endswith((".npz", ".pt")) or any(map(files.exists, in_folder)):
        ids, listed = read_split_file(url)
    else:
        ids, listed = read_split_table(url, settings.tables)
    rows = dataset.ids.find(ids, url)
    distinct, counts = np.unique(rows, return_counts=True)
    twice = distinct[counts > 1]
    if len(twice):
        examples = ", ".join(map(repr, dataset.ids.take(twice[:3])))
        raise InputError(f"{url} lists {len(twice):,} id(s) twice: {examples}. List each once.")
    codes = np.zeros(dataset.graph.nodes, np.int8)
    codes[rows] = listed
    return codes
