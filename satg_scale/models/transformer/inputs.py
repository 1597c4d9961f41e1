"""Rows of bytes and float32 values as tensors: for each token group, its means and its counts."""

import torch
from torch import Tensor

from satg_scale.tasks import Task
from satg_scale.tokens.layout import LABEL, Layout, aligned

Groups = list[tuple[Tensor, Tensor]]


def split_rows(rows: Tensor, layout: Layout) -> Groups:
    return [
        (rows[:, means].view(torch.float16), rows[:, counts].view(torch.float32))
        for means, counts in zip(layout.means, layout.counts, strict=True)
    ]


def split_values(values: Tensor, layout: Layout) -> Groups:
    sizes = [size for group in layout.groups for size in (group.total_width, group.total_counts)]
    parts = values.split(sizes, dim=1)
    return [(means, logs.expm1()) for means, logs in zip(parts[::2], parts[1::2], strict=True)]


def join_values(groups: Groups) -> Tensor:
    parts = [part for means, counts in groups for part in (means.float(), counts.log1p())]
    return torch.cat(parts, dim=1)


def batch_targets(rows: Tensor, task: Task) -> Tensor:
    """Return the targets of packed rows, on the rows' own device."""
    target = task.target
    if not target.shape:
        return rows[:, LABEL].view(torch.int32)[:, 0].long()
    raw = rows[:, -aligned(target.itemsize) :][:, : target.itemsize].flatten().clone()
    return raw.view(getattr(torch, target.base.name)).view(-1, *target.shape)
