"""What a run will cost, estimated from its sizes, and the refusal of one that cannot fit."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import ProblemSize
from satg_scale.graph.events import events_cost
from satg_scale.graph.ingest import reading_cost
from satg_scale.graph.texts import embedding_costs
from satg_scale.models.boosting import boosting_limits
from satg_scale.pipeline.examples import ExampleKind
from satg_scale.report.text import duration, size
from satg_scale.store import files
from satg_scale.tokens import TokenGroup
from satg_scale.tokens.compute import belongs_to_run, token_cost

_START_SECONDS = {"local": 1, "ray": 8}
# Beside --memory, Ray and the driver take the first, and each task's libraries the second.
_RAY_BYTES, _TASK_BYTES = 1100 * 2**20, 200 * 2**20
_LABEL_BYTES = 64
_DIVIDED_AMONG_WORKERS = ("reading", "events", "histories", "training", "scores", "clusters")
_POOR_COUNTS, _POOR_SAMPLES = 0.35, 0.1
_LONG_SECONDS = 600


@dataclass(frozen=True)
class CostEstimate:
    """The sum of what each stage says of itself."""

    kind: ExampleKind
    problem: ProblemSize
    groups: tuple[TokenGroup, ...]
    costs: list[Cost]

    @classmethod
    def of(
        cls,
        kind: ExampleKind,
        problem: ProblemSize,
        groups: tuple[TokenGroup, ...] | None = None,
        partial_tokens: bool = False,
    ) -> "CostEstimate":
        """Plan the tokens, unless a saved model lists its `groups`.

        With `partial_tokens` some nodes have theirs already, so the others will be a list too.
        """
        groups = kind.plan_tokens(problem) if groups is None else groups
        remaining = problem
        if partial_tokens and not problem.snapshots:
            remaining = replace(problem, examples=min(problem.examples, problem.nodes - 1))
        costs = [*embedding_costs(problem), reading_cost(problem)]
        costs += [events_cost(problem)] if problem.event_schema else []
        costs += kind.costs(remaining, groups)
        return cls(kind, problem, groups, costs)

    @property
    def memory(self) -> int:
        """The peak on one machine, Ray included."""
        engine = self.problem.engine
        working = min(max(cost.memory for cost in self.costs), engine.memory)
        held = max(cost.driver_memory for cost in self.costs)
        peak = max(
            held + working + engine.workers_per_machine * _TASK_BYTES,
            *(cost.training_memory for cost in self.costs),
        )
        return _RAY_BYTES + _LABEL_BYTES * self.problem.train + peak

    @property
    def disk(self) -> int:
        """The peak, scratch included."""
        kept = peak = 0
        for cost in self.costs:
            kept += cost.kept
            peak = max(peak, kept + cost.scratch)
        return peak + 2**20 + 4096 * sum(cost.files for cost in self.costs)

    def has_room_for_trainers(self, of_run_only: bool = False) -> bool:
        """Return whether trainers can wait within the budget, beside every stage or the run's."""
        costs = self.costs
        waiting = max(cost.training_memory - cost.memory for cost in costs)  # They hold no rows.
        if of_run_only:
            costs = [token_cost(g, self.problem) for g in self.groups if belongs_to_run(g)]
        working = max((cost.memory for cost in costs), default=0)
        return not working or waiting + working <= self.problem.engine.memory

    def seconds_before_training(self, of_run_only: bool = False) -> float:
        """Return the time from the end of reading, or of the shared tokens, to training."""
        titles = [cost.stage for cost in self.costs]
        stop = titles.index("training") if "training" in titles else len(titles)
        if of_run_only:
            groups = filter(belongs_to_run, self.groups)
            return sum(token_cost(group, self.problem).seconds for group in groups)
        return sum(cost.seconds for cost in self.costs[titles.index("reading") + 1 : stop])

    def check(self, out: str | None = None) -> None:
        """Refuse a run that cannot fit in memory, or on the disk of `out`."""
        self.kind.check_problem(self.problem)
        self._check_memory()
        if out is not None and files.is_local(files.locate(out)[0]):
            self._check_disk(out)

    def warnings(self) -> list[str]:
        problem = self.problem
        if not self.kind.uses_node_sequences:
            return []
        lines = [
            f"Sketches of hop {hop.hop} will be poor: counts {hop.count_error:.0%} off, and no "
            f"sample of {hop.no_sample:.0%} of shells. Raise --sketch-size or lower --hops."
            for hop in problem.hops
            if hop.count_error > _POOR_COUNTS or hop.no_sample > _POOR_SAMPLES
        ]
        seconds = token_cost(self.groups[0], problem).seconds
        if problem.exact_hops > 1 and seconds >= _LONG_SECONDS:
            lines.append(
                f"Exact shells will take about {duration(seconds)}. Train with --shells sketch."
            )
        if rows := tree_sample_size(problem):
            lines.append(
                f"The trees learn from {rows:,} of {problem.train:,} training nodes. "
                "A larger --memory gives them more."
            )
        return lines

    def record(self) -> dict[str, Any]:
        engine, shown = self.problem.engine, ("stage", "seconds", "kept", "read", "files")
        return {
            "engine": engine.name,
            "workers": engine.workers,
            "budget": engine.memory,
            "stages": [{name: getattr(cost, name) for name in shown} for cost in self.costs],
            "seconds": _START_SECONDS[engine.name] + sum(cost.seconds for cost in self.costs),
            "memory": self.memory,
            "disk": self.disk,
            "read": sum(cost.read for cost in self.costs),
            "files": sum(cost.files for cost in self.costs),
            "file_bytes": 2 * self.problem.example_rows * self.problem.width,
        }

    def _check_memory(self) -> None:
        engine = self.problem.engine
        worst = max(self.costs, key=lambda cost: cost.min_memory)
        if worst.min_memory <= engine.memory:
            return
        fixes = [f"Raise --memory to {-(-worst.min_memory // 2**20)}MiB"]
        if engine.workers_per_machine > 1 and worst.stage in _DIVIDED_AMONG_WORKERS:
            fixes.append("lower --workers")
        if worst.advice and not self.problem.inference:
            fixes.append(worst.advice)
        raise InputError(
            f"The stage '{worst.stage}' needs {size(worst.min_memory)} on a machine, and has "
            f"{size(engine.memory)}. {', or '.join(fixes)}."
        )

    def _check_disk(self, out: str) -> None:
        room = shutil.disk_usage(out).free
        if self.disk > room:  # What is stored already will be kept or replaced.
            room += sum(path.lstat().st_size for path in Path(out).glob("**/*.zarr/**/*"))
        if self.disk <= room:
            return
        fixes = ["Make room", "choose another --out"]
        if not self.problem.inference:
            if self.problem.example_share == 1 and self.kind.reads_labels:
                fixes.append("use --score labelled")
            fixes.append("lower --hops, --walk-hops or --label-walk-hops")
        raise InputError(
            f"This run needs up to {size(self.disk)} in {out}, and the disk has room for "
            f"{size(room)}. {', or '.join(fixes)}."
        )


def tree_sample_size(problem: ProblemSize) -> int | None:
    """Under --head trees, return the training rows that the memory holds, if it is not all."""
    train = problem.settings.train
    rows = boosting_limits(train, 1, max(problem.classes, 1), problem.engine.memory).rows
    return rows if train.head == "trees" and rows < problem.train else None
