"""Label paths: the mean known label at the end of a random walk along given relations.

A label is a vector: its class one-hot, or what the task makes of it. The count is the node's edges
in the first relation, times the chance that the walk ends on a known label. Training labels are
seen out of fold. Labels with times need no folds: none is known at its own time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from satg_scale.engine import Budget, Cost, Put, Slicing, Stage, fill_by_slices, in_threads
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, Path, ProblemSize, Relation, VisibleLabels
from satg_scale.kernels.half import to_float16
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart
from satg_scale.tokens.labels import TrainingLabels
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.paths import follow, tails
from satg_scale.tokens.words import Words

_EDGE, _ENTRY, _CELL = 12, 6, 6  # nanoseconds
_ENTRY_BYTES = 16  # while a table is joined from its chunks


class LabelPaths(TokenFamily):
    name, title, counted, of_labels = "label-paths", "label paths", True, True

    def names(self, problem: ProblemSize) -> list[str]:
        return [
            problem.relations.name(p, "label walk") if p else "own label"
            for p in label_paths(problem)
        ]

    def whom(self, section: TokenGroup, words: Words) -> list[str]:
        paths = [(), *words.relations.paths(words.settings.train.label_walk_hops)]
        return list(map(words.along, paths[-len(section.tokens) :]))

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        assert inputs.known is not None
        return {
            "relations": [each.digest for each in inputs.view.relations],
            "labels": [TrainingLabels.of(inputs).digest, inputs.known.digest, inputs.problem.timed],
            "vectors": repr(inputs.vectors),
            "paths": label_paths(inputs.problem),
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        assert inputs.known is not None
        problem, labels = inputs.problem, TrainingLabels.of(inputs)
        means = _Means(
            inputs.view.relations,
            label_paths(problem),
            part.examples,
            labels,
            1 if problem.timed else labels.folds,
            inputs.known,
            inputs.vectors,
        )
        fill_by_slices(stage, "pieces", part.tables, means.run, _slicing(problem), 1)

    def cost(self, problem: ProblemSize) -> Cost:
        slicing, paths = _slicing(problem), label_paths(problem)
        count, held = len(slicing.slices), len(tails(paths))
        each = sum(problem.entries) / len(problem.relations.names)
        members = each * (held + (len(paths) - held) * problem.share)
        filled = _entries(problem, slicing.most, 1) / problem.nodes
        work = count * (len(paths) * each * _EDGE + members * filled * _ENTRY)
        work += len(paths) * problem.examples * problem.classes * _CELL
        edges, joined = (
            int(4 * count * len(paths) * each),
            2 * len(paths) * problem.padded * problem.classes,
        )
        return Cost(
            seconds=work / 1e9 / slicing.threads,
            least=_memory(problem, 1, 1),
            most=_memory(problem, slicing.most, slicing.threads),
            scratch=joined * (count > 1),
            read=edges + joined * (count > 1) + 12 * count * problem.rows,
            edges=edges,
            fix="lower --label-walk-hops",
        )


def label_paths(problem: ProblemSize) -> list[Path]:
    hops = problem.settings.train.label_walk_hops
    if not hops or (problem.relations.plain and problem.task == "classify"):
        return []
    return [*[()] * problem.timed, *problem.relations.paths(hops)]


def _entries(problem: ProblemSize, columns: int, steps: int) -> float:
    """About how many a table holds after so many steps. A label has a few that are not zero."""
    folds, degree = (
        1 if problem.timed else problem.settings.train.label_folds,
        sum(problem.entries) / problem.nodes,
    )
    labelled = min(problem.train or problem.nodes, problem.nodes)
    each = 1 + min(columns, 1 if problem.task == "classify" else 4) * columns / max(
        problem.classes, 1
    )
    return min(labelled * each * (degree + 1) ** steps, problem.nodes * folds * (columns + 1))


def _memory(problem: ProblemSize, columns: int, threads: int) -> int:
    held = range(max(map(len, label_paths(problem))))
    tables = sum(
        8 * problem.nodes + _ENTRY_BYTES * _entries(problem, columns, steps) for steps in held
    )
    cells = max(problem.example_rows, problem.chunk_rows) * (columns + 1)
    return (
        int(tables)
        + DRIVER_NODE_BYTES * problem.nodes
        + threads * (24 * max(problem.entries) + 64 * cells)
    )


def _slicing(problem: ProblemSize) -> Slicing:
    engine, width = problem.engine, max(problem.classes, 1)
    counts = range(engine.threads, 1, -1)
    threads = next((n for n in counts if _memory(problem, 1, n) <= engine.memory / 2), 1)
    most = next(
        (n for n in range(width, 1, -1) if _memory(problem, n, threads) <= engine.memory), 1
    )
    return Slicing(width, most, 1, threads, 1)


@dataclass(frozen=True)
class _Means:
    """A table has a group of columns for each fold: the slice's, then one that counts labels."""

    relations: tuple[Relation, ...]
    paths: list[Path]
    examples: Examples
    labels: TrainingLabels
    folds: int
    known: VisibleLabels
    vectors: Callable[[np.ndarray], np.ndarray] | None

    def run(self, columns: slice, put: Put, budget: Budget) -> None:
        keys, like = self.relations[0].keys, self.examples.like
        counts = np.zeros((like.rows, 0 if columns.start else len(self.paths)), np.float32)

        def for_all(rows_of: Callable[[int], Any]) -> Any:
            parts: dict[int, Any] = {}
            in_threads(lambda c: parts.update({c: rows_of(c)}), keys.chunks, budget.threads)
            return sparse.vstack([parts.pop(chunk) for chunk in keys.chunks], format="csr")

        def extend(table: Any, relation: int) -> Any:
            return for_all(lambda chunk: self._step(relation, np.r_[keys.span(chunk)]) @ table)

        def tell(index: int, table: Any, relation: int | None, chunk: int) -> None:
            rows, path = self.examples.rows(chunk), self.paths[index]
            hidden = (
                self.labels.read(self.examples, chunk)[1]
                if self.folds > 1
                else np.full(len(rows), -1)
            )
            sums = self._seen(
                table[rows] if relation is None else self._step(relation, rows) @ table, hidden
            )
            put(index, chunk, to_float16(sums[:, :-1] / np.where(sums[:, -1:], sums[:, -1:], 1)))
            if counts.size:
                edges = self.relations[path[0]].degree.take(rows) if path else 1
                whole = np.where(hidden < 0, 1, self.folds / max(self.folds - 1, 1))
                counts[like.span(chunk), index] = sums[:, -1] * edges * whole

        def tell_all(*given: Any) -> None:
            in_threads(partial(tell, *given), like.chunks, budget.threads)

        follow(self.paths, for_all(partial(self._start, columns)), extend, tell_all)
        for chunk in like.chunks:
            put(len(self.paths), chunk, counts[like.span(chunk)])

    def _start(self, columns: slice, chunk: int) -> Any:
        codes, fold = self.labels.read(Examples(self.relations[0].keys), chunk)
        nodes, width = np.flatnonzero(codes >= 0), columns.stop - columns.start + 1
        if self.vectors and self.known.values:
            vectors = self.vectors(self.known.values.read(chunk)[nodes])[:, columns]
            at, places = vectors.nonzero()
            values = vectors[at, places]
        else:
            at = np.flatnonzero((codes[nodes] >= columns.start) & (codes[nodes] < columns.stop))
            places, values = codes[nodes[at]] - columns.start, np.ones(len(at))
        rows, places = np.r_[nodes[at], nodes], np.r_[places, np.full(len(nodes), width - 1)]
        values = np.r_[values, np.ones(len(nodes))].astype(np.float32)
        places = places + fold[rows] % self.folds * width
        shape = len(codes), self.folds * width
        return sparse.csr_array((values, (rows.astype("i4"), places.astype("i4"))), shape)

    def _step(self, relation: int, rows: np.ndarray) -> Any:
        """These nodes' chances of each step."""
        lists, weights = self.relations[relation].take(rows)
        weights, owners = (
            weights if len(weights) else np.ones(len(lists.members)),
            np.repeat(np.arange(len(rows)), lists.sizes),
        )
        totals = np.bincount(owners, weights, len(rows))
        chances = (weights / np.where(totals, totals, 1)[owners]).astype(np.float32)
        shape = len(rows), self.relations[relation].nodes
        return sparse.csr_array((chances, lists.members, lists.offsets.astype("i4")), shape)

    def _seen(self, by_fold: Any, hidden: np.ndarray) -> np.ndarray:
        """The folds added up in order, but for each row's hidden one."""
        by_fold.sort_indices()
        entries, width = by_fold.tocoo(), by_fold.shape[1] // self.folds
        fold, column = np.divmod(entries.col, width)
        shown = fold != hidden[entries.row]
        cells = entries.row[shown].astype(np.int64) * width + column[shown]
        return np.bincount(cells, entries.data[shown], len(hidden) * width).reshape(-1, width)
