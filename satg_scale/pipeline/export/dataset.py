"""One split's tokens as a torch data set, which shards itself among loader workers and ranks."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from satg_scale.errors import InputError
from satg_scale.kernels.half import to_float32
from satg_scale.models.values import row_targets
from satg_scale.pipeline.command import command
from satg_scale.pipeline.examples import ExportedRows
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Resources, Settings
from satg_scale.store import files, read_index
from satg_scale.store.output import store_settings
from satg_scale.store.ownership import METRICS

if TYPE_CHECKING:
    import pandas as pd

_SPLITS = ("train", "valid", "test", "all")
_OF_THE_RUN = ("task", "split", "seed", "link_type", "clusters")


class TokenDataset(IterableDataset[dict[str, Any]]):
    """Yields each example once an epoch, over all loader workers and ranks together.

    An item has `tokens` and `counts`, which are dicts of tensors by group, its `index` in
    `examples`, and any `label`.
    """

    def __init__(self, exported: ExportedRows) -> None:
        self._exported, self._rank = exported, _rank_and_size((0, 1))
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Workers may persist.

    @property
    def token_names(self) -> dict[str, tuple[str, ...]]:
        return {group.name: group.tokens for group in self._exported.layout.groups}

    @property
    def classes(self) -> list[Any]:
        return self._exported.task.classes if self._exported.task else []

    @cached_property
    def examples(self) -> "pd.DataFrame":
        """The id of each index, with any type and time; or the two ends of its pair."""
        return self._exported.identify().to_pandas()

    def set_epoch(self, epoch: int) -> None:
        """Shuffle anew. Every rank must give the same number."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """The number of this rank's examples."""
        return len(self._of_rank)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The chunks are shuffled, and the rows within each. A worker takes one stretch of that."""
        table, epoch, worker = self._exported.rows, int(self._epoch), get_worker_info()
        mine = _part(self._of_rank, *((worker.id, worker.num_workers) if worker else (0, 1)))
        passed = 0
        for chunk in np.random.default_rng(epoch).permutation(len(table.chunks)).tolist():
            size = table.size(chunk)
            if passed < mine.stop and mine.start < passed + size:
                order = np.random.default_rng([epoch, chunk]).permutation(size)
                order = order[max(mine.start - passed, 0) : mine.stop - passed]
                yield from self._items(table.read(chunk)[order], table.span(chunk).start + order)
            passed += size

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned has no process group to ask."""
        return vars(self) | {"_rank": _rank_and_size(self._rank)}

    @property
    def _of_rank(self) -> range:
        return _part(range(self._exported.rows.rows), *_rank_and_size(self._rank))

    def _items(self, rows: np.ndarray, indices: np.ndarray) -> Iterator[dict[str, Any]]:
        layout, task, tokens, counts = self._exported.layout, self._exported.task, {}, {}
        for group, means, sizes in zip(layout.groups, layout.means, layout.counts, strict=True):
            values = torch.from_numpy(to_float32(rows[:, means].view(np.float16)))
            tokens[group.name] = values.reshape(len(rows), len(group.tokens), group.width)
            if group.counted:
                counts[group.name] = torch.from_numpy(rows[:, sizes].copy().view(np.float32))
        others = {"index": torch.from_numpy(indices)}
        if task:
            targets = torch.from_numpy(row_targets(rows, task))
            if task.label_format in ("regress", "link"):
                targets = targets[:, 0]
            others["label"] = targets.float() if targets.is_floating_point() else targets
        for row in range(len(rows)):
            yield {
                "tokens": {name: values[row] for name, values in tokens.items()},
                "counts": {name: values[row] for name, values in counts.items()},
                **{name: values[row] for name, values in others.items()},
            }


def open_dataset(store: str, split: str, resources: dict[str, Any]) -> TokenDataset:
    """In a process group, every rank must call this. The first packs the rows."""
    if split not in _SPLITS:
        raise InputError(f"There is no split {split!r}. Use {', '.join(map(repr, _SPLITS))}.")
    if others := resources.keys() - vars(Resources()).keys():
        raise InputError(f"The folder fixes the setting {min(others)}, so leave it out.")
    rank, size = _rank_and_size((0, 1))
    found: list[Any] = [None if rank else _export(store, split, resources)]
    if size > 1:
        distributed.broadcast_object_list(found)
    return TokenDataset(found[0])


def _export(store: str, split: str, resources: dict[str, Any]) -> ExportedRows:
    """The split is that of any run in the folder. No token is pruned, and no trainer starts."""
    chosen = {"prune_tokens": False, "repeats": 1} | resources
    if read_index(store).get("run"):
        of_run = json.loads(files.read(f"{store}/{METRICS}"))["settings"]
        chosen |= {name: of_run.get(name) for name in _OF_THE_RUN}
    settings = Settings.of(**chosen).over(store_settings(store))
    with command(f"{store}/dataset", settings, Terminal(), store) as job:
        job.starts_trainers = False
        prepared = job.prepare(job.read_store(), trains=True)
        job.kind.check_split(job.workspace, prepared.dataset, prepared.settings)
        return job.kind.experiment(job.workspace, prepared).export(split)


def _rank_and_size(otherwise: tuple[int, int]) -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return otherwise


def _part(whole: range, number: int, parts: int) -> range:
    return whole[len(whole) * number // parts : len(whole) * (number + 1) // parts]
