"""Which labelled nodes train, validate and test. It depends on ids and the seed alone."""

from dataclasses import dataclass

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Settings
from satg_scale.sources.base import NONE, SPLITS, TEST, TRAIN, UNLABELLED, VALID
from satg_scale.store import Table, files

_FRACTIONS = (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Split:
    codes: Table  # an index into SPLITS for each node
    training_labels: Table  # UNLABELLED outside the training split
    counts: np.ndarray  # (splits, classes)


def choose_split(dataset: Dataset, settings: Settings) -> np.ndarray:
    """By the setting; without one, the data's own split, or else 60/20/20 within each class."""
    labels, seed, given = dataset.labels.load(), settings.train.seed, settings.train.split
    if given is None and dataset.splits is not None:
        codes = dataset.splits.load()[:, seed % dataset.splits.width]
    elif (fractions := fractions_of(given)) is not None:
        codes = stratified(labels, draws(dataset.graph.keys.load(), "split", seed), fractions)
    else:
        codes = _from_file(str(given), dataset, settings)
    return np.where(labels == UNLABELLED, NONE, codes).astype(np.int8)


def count_split(dataset: Dataset, codes: np.ndarray) -> np.ndarray:
    """Labelled nodes by split and class."""
    labels, classes = dataset.labels.load(), len(dataset.classes)
    known = labels != UNLABELLED
    cells = codes[known].astype(np.int32) * classes + labels[known]
    return np.bincount(cells, minlength=len(SPLITS) * classes).reshape(len(SPLITS), classes)


def check_trainable(dataset: Dataset, counts: np.ndarray) -> None:
    if not counts.any():
        raise InputError(f"{dataset.facts.name} has no labels, so there is nothing to train on.")
    if len(dataset.classes) < 2 or not counts[TRAIN].any():
        raise InputError(
            f"{dataset.facts.name} has {len(dataset.classes)} class(es) and "
            f"{counts[TRAIN].sum()} labelled training node(s). Training needs two classes and "
            "some training nodes: check the labels and --split."
        )


def store_split(space: Workspace, dataset: Dataset, codes: np.ndarray) -> Split:
    training = np.where(codes == TRAIN, dataset.labels.load(), UNLABELLED)
    recipe = [dataset.labels.chunk_rows, files.checksum(codes.data), files.checksum(training.data)]
    with space.stage("split", "split", recipe=recipe) as stage:
        split = Split(
            stage.table("codes", dataset.labels, np.int8),
            stage.table("training-labels", dataset.labels, np.int32),
            count_split(dataset, codes),
        )
        if not stage.complete:
            stage.put(split.codes, codes)
            stage.put(split.training_labels, training)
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
    """The fractions that --split names, or None if it names a file."""
    if given is None:
        return _FRACTIONS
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


def _from_file(url: str, dataset: Dataset, settings: Settings) -> np.ndarray:
    from satg_scale.sources.splits import read_split_file
    from satg_scale.sources.tables.source import read_split_table

    in_folder = (f"{url}/train.csv.gz", f"{url}/split_dict.pt")
    if url.lower().endswith((".npz", ".pt")) or any(map(files.exists, in_folder)):
        ids, listed = read_split_file(url)
    else:
        ids, listed = read_split_table(url, settings.tables)
    rows = dataset.ids.find(ids, url)
    if len(twice := np.flatnonzero(np.bincount(rows) > 1)):
        examples = ", ".join(map(repr, dataset.ids.take(twice[:3])))
        raise InputError(f"{url} lists {len(twice):,} id(s) twice: {examples}. List each once.")
    codes = np.zeros(dataset.graph.nodes, np.int8)
    codes[rows] = listed
    return codes
