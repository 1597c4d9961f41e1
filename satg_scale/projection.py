"""What a run will cost, projected from its sizes; and the refusal of one that cannot fit."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from llvmlite.binding import get_host_cpu_features

from satg_scale.cluster.base import MAX_CPU_TRAINERS, Cluster
from satg_scale.config import Settings
from satg_scale.errors import InputError
from satg_scale.report.terminal import size
from satg_scale.sources.base import Facts
from satg_scale.store import files
from satg_scale.store.table import chunk_rows_for
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.encodings import POSITIVES, SMOOTHINGS
from satg_scale.tokens.hop import hop_overhead
from satg_scale.tokens.shell_sums import shell_overhead
from satg_scale.tokens.survey import Hop, exact_hops
from satg_scale.tokens.sweep import held_width
from satg_scale.training.objective import default_batch, default_epochs, default_width
from satg_scale.training.order import BUFFER_CHUNKS
from satg_scale.training.pack import CHUNK_BYTES

# Nanoseconds of one core, from runs on products-like (docs/performance.md names the machine).
_READ_VALUE, _READ_EDGE, _POOL_ROW, _POOL_BYTE, _MOVE_BYTE = 90, 250, 12, 0.16, 1.0
_ROUND_NODE, _SAMPLE_SLOT, _SEARCH_STEP = 1500, 8, 3
_FLOP = 0.016 if get_host_cpu_features().get("avx512bf16") else 0.048
_START_SECONDS, _TRAINER_START_SECONDS = 8, 20

# Bytes beside --memory: Ray and the driver; Ray Train's helpers; each process's own libraries.
_RAY_BYTES, _HELPER_BYTES = 1500 * 2**20, 700 * 2**20
_TASK_BYTES, _TRAINER_BYTES = 250 * 2**20, 480 * 2**20
_DRIVER_NODE_BYTES = 48


@dataclass(frozen=True, kw_only=True)
class Sizes:
    nodes: int
    features: int
    entries: list[int]  # neighbour-list entries in each chunk
    edge_rows: int
    classes: int = 0
    train: int = 0
    valid: int = 0
    hops: list[Hop] = field(default_factory=list)
    later: bool = False  # a saved model scores the graph, and fixes the settings

    @classmethod
    def before_reading(cls, facts: Facts) -> "Sizes":
        """The least that the source's own counts allow: every edge listed both ways."""
        features, rows = len(facts.features), facts.edge_rows
        chunks = -(-facts.nodes // chunk_rows_for(facts.nodes, features))
        entries = [rows // chunks] * chunks
        return cls(nodes=facts.nodes, features=features, entries=entries, edge_rows=rows)

    @classmethod
    def of(cls, dataset: Dataset, hops: list[Hop], train: int = 0, valid: int = 0) -> "Sizes":
        return cls(
            nodes=dataset.graph.nodes,
            features=len(dataset.facts.features),
            entries=dataset.graph.entries,
            edge_rows=dataset.facts.edge_rows,
            classes=len(dataset.classes),
            train=train,
            valid=valid,
            hops=hops,
        )


@dataclass(frozen=True, kw_only=True)
class Cost:
    """One stage's projection. All sizes are bytes."""

    stage: str
    seconds: float
    least: int  # a task's memory, below which it cannot run
    most: int  # and beyond which it has no use for more
    held: int = 0  # on one machine, by processes that are not tasks
    kept: int = 0  # on disk at the end
    scratch: int = 0  # on disk meanwhile
    read: int = 0
    files: int = 0

    def times(self, runs: int) -> "Cost":
        summed = ("seconds", "kept", "read", "files")
        return replace(self, **{name: runs * getattr(self, name) for name in summed})


class Projection:
    def __init__(self, sizes: Sizes, settings: Settings, cluster: Cluster) -> None:
        self.sizes, self.settings, self.cluster = sizes, settings, cluster
        tokens, train = settings.tokens, settings.train
        self.chunk_rows = chunk_rows_for(sizes.nodes, sizes.features)
        self.width = sizes.features + tokens.pe_dim
        self._rows, self._entries = len(sizes.entries) * self.chunk_rows, sum(sizes.entries)
        self.exact = exact_hops(sizes.hops) if sizes.hops else min(tokens.hops, 1)

        self.costs = [self._reading()]
        if tokens.pe_dim:
            self.costs.append(self._encodings())
        self.costs.append(self._shells("shell tokens", self.width, self.width, tokens.hops + 2))
        if tokens.walk_hops:
            self.costs.append(self._walks("walk tokens", self.width, self.width, tokens.walk_hops))
        if sizes.train or sizes.later:
            runs = 1 if sizes.later else train.repeats
            self.costs += [cost.times(runs) for cost in self._labels() + self._model()]

    @property
    def seconds(self) -> float:
        return _START_SECONDS + sum(cost.seconds for cost in self.costs)

    @property
    def memory(self) -> int:
        """The peak on one machine, Ray included."""
        cluster, together = self.cluster, self.cluster.together
        working = min(max(cost.most for cost in self.costs) * together, cluster.memory)
        peak = max(working + together * _TASK_BYTES, *(cost.held for cost in self.costs))
        return _RAY_BYTES + _DRIVER_NODE_BYTES * self.sizes.nodes + peak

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
        if not self.width:
            raise InputError("The graph has no features, so it needs encodings: raise --pe-dim.")
        cluster, worst = self.cluster, max(self.costs, key=lambda cost: cost.least)
        together = cluster.together
        if worst.least > cluster.budget.memory:
            fixes = [f"Raise --memory to {-(-worst.least * together // 2**20)}MiB"]
            fixes += ["lower --workers"] * (together > 1)
            if not self.sizes.later:
                fixes += ["use --shells sketch"] * (self.exact > 1 and "shell" in worst.stage)
                fixes += ["use --walk-hops 0"] * (worst.stage == "walk tokens")
                fixes += ["use --label-walk-hops 0"] * (worst.stage == "label walks")
            raise InputError(
                f"A task of the stage '{worst.stage}' needs {size(worst.least)}, and "
                f"{size(cluster.memory)} between {together} task(s) leaves it "
                f"{size(cluster.budget.memory)}. {', or '.join(fixes)}."
            )
        if out is not None and files.is_local(files.locate(out)[0]):
            ours = sum(path.lstat().st_size for path in Path(out).glob("**/*.zarr/**/*"))
            if self.disk > (room := shutil.disk_usage(out).free + ours):
                fixes = ["Make room", "choose another --out"]
                fixes += ["lower --hops, --walk-hops or --label-walk-hops"] * (not self.sizes.later)
                raise InputError(
                    f"This run needs up to {size(self.disk)} in {out}, and the disk has room for "
                    f"{size(room)}. {', or '.join(fixes)}."
                )

    def _seconds(self, nanoseconds: float) -> float:
        return nanoseconds / 1e9 / min(self.cluster.workers, len(self.sizes.entries))

    def _pass(self, width: int, members: float, overhead: int, results: int) -> Cost:
        """Every node pools rows of a float16 table: `members` in all, into `results` bytes."""
        chunk, table = (2 * rows * held_width(width) for rows in (self.chunk_rows, self._rows))
        room = max(self.cluster.budget.memory - overhead, 2 * chunk)
        loads = max(2 * self.cluster.workers, len(self.sizes.entries) // 32)
        if table > room:
            loads += int((4 * members + results) / (room * 2 / 3))
        read = min(loads, len(self.sizes.entries)) * table + table + 4 * self._entries
        work = members * (_POOL_ROW + _POOL_BYTE * 2 * width) + (read / 4 + results) * _MOVE_BYTE
        least, most = overhead + 2 * chunk, overhead + table + chunk
        return Cost(stage="", seconds=self._seconds(work), least=least, most=most, read=read)

    def _hop(self, width: int) -> Cost:
        overhead = hop_overhead(self.chunk_rows, width, max(self.sizes.entries), self.sizes.nodes)
        return self._pass(width, self._entries, overhead, 4 * self._rows * width)

    def _reading(self) -> Cost:
        sizes = self.sizes
        values, pairs = self._rows * sizes.features, 16 * sizes.edge_rows
        streams = values * _READ_VALUE / 1e9, sizes.edge_rows * _READ_EDGE / 1e9
        merging = 20 * max(sizes.entries) * max(2 * sizes.edge_rows // max(self._entries, 1), 1)
        least = max(merging, 12 * self.chunk_rows * sizes.features) + 2**25
        return Cost(
            stage="reading",
            seconds=max(streams) if self.cluster.workers > 1 else sum(streams),
            least=least,
            most=least + min(pairs, self.cluster.budget.memory // 4) + 2**27,
            kept=4 * (values + self._entries) + 64 * self._rows,
            scratch=pairs,
            read=pairs,
            files=len(sizes.entries) * 9,
        )

    def _encodings(self) -> Cost:
        tokens = self.settings.tokens
        hop, table = self._hop(tokens.pe_dim), 2 * self._rows * tokens.pe_dim
        picks = 4 * self._rows * POSITIVES
        rounds = self._seconds(tokens.pe_rounds * self.sizes.nodes * _ROUND_NODE)
        return Cost(
            stage="encodings",
            seconds=SMOOTHINGS * hop.seconds + rounds + 1,
            least=hop.least,
            most=hop.most + picks * tokens.pe_hops,
            kept=table,
            scratch=table + 2 * picks,
            read=(SMOOTHINGS + tokens.pe_rounds) * hop.read,
            files=len(self.sizes.entries),
        )

    def _shells(self, stage: str, width: int, kept_width: int, planes: int) -> Cost:
        sizes, tokens = self.sizes, self.settings.tokens
        hops, slots, sketched = tokens.hops, tokens.sketch_size, self.exact < tokens.hops
        overhead = shell_overhead(
            rows=self.chunk_rows,
            width=width,
            hops=hops,
            exact=self.exact,
            slots=slots,
            nodes=sizes.nodes,
            entries=sizes.entries,
        )
        members = sizes.nodes * sum(
            hop.shell if hop.method == "exact" else min(hop.shell, slots) for hop in sizes.hops
        )
        sums = self._pass(width, members, overhead, 4 * self._rows * width * hops)
        minima = self._hop(slots)
        steps = sizes.hops[self.exact - 1].operations if self.exact > 1 else 0
        other = steps * _SEARCH_STEP + self._rows * slots * (hops - self.exact) * _SAMPLE_SLOT
        return Cost(
            stage=stage,
            seconds=sums.seconds + self._seconds(other) + sketched * hops * minima.seconds,
            least=max(sums.least, sketched * minima.least, 36 * sizes.nodes),
            most=max(sums.most, sketched * minima.most, 36 * sizes.nodes),
            kept=self._rows * planes * (2 * kept_width + 4),
            scratch=self._rows
            * (sketched * (2 * slots * (hops + 1) + 8) + 2 * (width - kept_width)),
            read=sums.read + sketched * hops * minima.read,
            files=len(sizes.entries) * (planes + 2),
        )

    def _walks(self, stage: str, width: int, kept_width: int, hops: int) -> Cost:
        hop = self._hop(width)
        return Cost(
            stage=stage,
            seconds=hops * hop.seconds,
            least=hop.least,
            most=hop.most,
            kept=2 * self._rows * kept_width * hops,
            scratch=4 * self._rows * width * (width > kept_width),
            read=hops * hop.read,
            files=len(self.sizes.entries) * hops,
        )

    def _labels(self) -> list[Cost]:
        train, classes, costs = self.settings.train, self.sizes.classes, []
        by_fold = train.label_folds * classes
        if train.label_shells:
            costs.append(self._shells("label shells", by_fold, classes, self.settings.tokens.hops))
        if train.label_walk_hops:
            costs.append(self._walks("label walks", by_fold, classes, train.label_walk_hops))
        return costs

    def _model(self) -> list[Cost]:
        sizes, tokens, train = self.sizes, self.settings.tokens, self.settings.train
        of_features = tokens.hops + 2 + tokens.walk_hops
        of_labels = train.label_shells * tokens.hops + train.label_walk_hops
        values, length = (
            of_features * self.width + of_labels * sizes.classes,
            of_features + of_labels,
        )
        width = train.width or default_width(sizes.train)
        flops = 2 * train.members * width * (values + length * train.layers * 8 * width)
        row = 2 * values + 4 * length + 12
        epochs = train.epochs or default_epochs(max(sizes.train, 1))
        packed = row * (sizes.train + sizes.valid)
        buffers = min(4 * BUFFER_CHUNKS * CHUNK_BYTES, 2 * packed)
        trainers = min(self.cluster.workers, MAX_CPU_TRAINERS)
        steps = epochs * (3 * sizes.train + sizes.valid) * flops * _FLOP / 1e9 / trainers
        outputs = 4 * (sizes.classes + train.embeddings * train.members * width)
        scoring = self.chunk_rows * (row + 4 * self.width + 4 * outputs)
        batch = train.batch_size or default_batch(sizes.train)
        activations = train.members * batch * (10 * values + 60 * length * train.layers * width)
        here = min(trainers, self.cluster.together)
        training = Cost(
            stage="training",
            seconds=_TRAINER_START_SECONDS + steps,
            least=max(buffers, scoring),
            most=buffers + scoring + min(packed, self.cluster.budget.memory // 4),
            held=_HELPER_BYTES + here * (_TRAINER_BYTES + buffers) + activations,
            scratch=2 * (packed + min(packed, CHUNK_BYTES)),
            read=self._rows * row + epochs * packed * trainers * (packed > buffers // 4),
        )
        scores = Cost(
            stage="scores",
            seconds=self._seconds(sizes.nodes * flops * _FLOP) + 4,
            least=scoring,
            most=2 * scoring,
            kept=self._rows * (outputs + 2 * tokens.pe_dim + 64) + 4 * flops,
            scratch=self._rows * outputs + training.scratch // 2 + 16 * flops,
            read=self._rows * (row + outputs),
            files=5 * len(sizes.entries) + 12,
        )
        return [scores] if sizes.later else [training, scores]
