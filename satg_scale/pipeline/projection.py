"""What a run will cost, projected from its sizes; and the refusal of one that cannot fit."""

import shutil
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import ProblemSize
from satg_scale.graph.ingest import reading_cost
from satg_scale.graph.snapshot import snapshot_cost
from satg_scale.graph.texts import embedding_costs
from satg_scale.models.transformer.schedule import model_costs
from satg_scale.models.tree_bounds import grows_trees, sampled_rows, trees_cost
from satg_scale.report.text import duration, size
from satg_scale.store import files
from satg_scale.tokens import FAMILIES, TokenFamily
from satg_scale.tokens.encodings import encodings_cost
from satg_scale.tokens.parts import family_cost

_START_SECONDS = {"local": 1, "ray": 8}
# Bytes beside --memory: Ray and the driver; each process's own libraries.
_RAY_BYTES, _TASK_BYTES = 1100 * 2**20, 200 * 2**20
_LABEL_BYTES = 64
_BY_WORKERS = ("reading", "training", "scores")  # their tasks share out a machine's memory
_POOR_COUNTS, _POOR_SAMPLES = 0.35, 0.1
_LONG_SECONDS = 600


class CostEstimate:
    """The sum of what each stage says of itself."""

    def __init__(self, problem: ProblemSize, listed: bool = False) -> None:
        """If some nodes were `listed` and have tokens, the others will be a list too."""
        self.problem, self.engine, settings = problem, problem.engine, problem.settings
        if not problem.width:
            raise InputError("The graph has no features, so it needs encodings: raise --pe-dim.")
        families = [family for family in FAMILIES.values() if family.names(problem)]
        self.costs = [
            *embedding_costs(problem),
            reading_cost(problem),
            *([encodings_cost(problem)] if settings.tokens.pe_dim else []),
        ]
        loads = problem.each_snapshot()
        loads = [replace(each, examples=min(each.examples, each.nodes - listed)) for each in loads]

        def cost_of(family: TokenFamily) -> Cost:
            return reduce(Cost.after, (family_cost(family, each) for each in loads))

        if not problem.relations.plain:
            shares = [share for share, _ in problem.snapshots] or [1]
            self.costs.append(
                reduce(Cost.after, (snapshot_cost(problem, share) for share in shares))
            )
        self.costs += [cost_of(family) for family in families if not family.of_run]
        if problem.train or problem.later:
            of_run = [cost_of(family) for family in families if family.of_run]
            runs = 1 if problem.later else settings.train.repeats
            of_run += model_costs(problem) + [trees_cost(problem)] * grows_trees(problem)
            self.costs += [cost.times(runs) for cost in of_run]

    @property
    def memory(self) -> int:
        """The peak on one machine, Ray included."""
        engine = self.engine
        working = min(max(cost.most for cost in self.costs), engine.memory)
        peak = max(working + engine.together * _TASK_BYTES, *(cost.held for cost in self.costs))
        return _RAY_BYTES + _LABEL_BYTES * self.problem.train + peak

    @property
    def disk(self) -> int:
        """The peak, scratch included."""
        kept = peak = 0
        for cost in self.costs:
            kept += cost.kept
            peak = max(peak, kept + cost.scratch)
        return peak + 2**20 + 4096 * sum(cost.files for cost in self.costs)

    def check(self, out: str | None = None) -> None:
        """Refuse a run that cannot fit."""
        engine, worst = self.engine, max(self.costs, key=lambda cost: cost.least)
        if worst.least > engine.memory:
            fixes = [f"Raise --memory to {-(-worst.least // 2**20)}MiB"]
            fixes += ["lower --workers"] * (engine.together > 1 and worst.stage in _BY_WORKERS)
            fixes += [worst.fix] * bool(worst.fix and not self.problem.later)
            raise InputError(
                f"The stage '{worst.stage}' needs {size(worst.least)} on a machine, and has "
                f"{size(engine.memory)}. {', or '.join(fixes)}."
            )
        if out is not None and files.is_local(files.locate(out)[0]):
            room = shutil.disk_usage(out).free
            if self.disk > room:
                room += sum(path.lstat().st_size for path in Path(out).glob("**/*.zarr/**/*"))
            if self.disk > room:
                fixes = ["Make room", "choose another --out"]
                fixes += ["use --score labelled"] * (
                    self.problem.share == 1 and not self.problem.later
                )
                fixes += ["lower --hops, --walk-hops or --label-walk-hops"] * (
                    not self.problem.later
                )
                raise InputError(
                    f"This run needs up to {size(self.disk)} in {out}, and the disk has room for "
                    f"{size(room)}. {', or '.join(fixes)}."
                )

    def warnings(self) -> list[str]:
        lines = [
            f"Sketches of hop {hop.hop} will be poor: counts {hop.count_error:.0%} off, and no "
            f"sample of {hop.no_sample:.0%} of shells. Raise --sketch-size or lower --hops."
            for hop in self.problem.hops
            if hop.count_error > _POOR_COUNTS or hop.no_sample > _POOR_SAMPLES
        ]
        seconds = FAMILIES["shells"].cost(self.problem).seconds
        if self.problem.exact > 1 and seconds >= _LONG_SECONDS:
            lines.append(
                f"Exact shells will take about {duration(seconds)}. Train with --shells sketch."
            )
        if rows := sampled_rows(self.problem):
            lines.append(
                f"The trees learn from {rows:,} of {self.problem.train:,} training nodes. "
                "A larger --memory gives them more."
            )
        return lines

    def record(self) -> dict[str, Any]:
        shown = ("stage", "seconds", "kept", "read", "files")
        return {
            "engine": self.engine.name,
            "workers": self.engine.workers,
            "budget": self.engine.memory,
            "stages": [{name: getattr(cost, name) for name in shown} for cost in self.costs],
            "seconds": _START_SECONDS[self.engine.name] + sum(c.seconds for c in self.costs),
            "memory": self.memory,
            "disk": self.disk,
            "read": sum(cost.read for cost in self.costs),
            "files": sum(cost.files for cost in self.costs),
            "file_bytes": 2 * self.problem.example_rows * self.problem.width,
        }
