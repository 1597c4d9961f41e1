"""The transformer as a head: fitting it, and what it answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor

from satg_scale.data.base import TRAIN
from satg_scale.engine import Budget, Workspace
from satg_scale.graph import Split
from satg_scale.models.base import Rows
from satg_scale.models.pack import pack
from satg_scale.models.reader import Answer, Answers, Reader
from satg_scale.models.transformer.job import WEIGHTS, train_model
from satg_scale.models.transformer.network import Architecture, Ensemble, Satg, autocast
from satg_scale.models.transformer.panel import Panel, build, by_member
from satg_scale.models.transformer.schedule import panel_sizes, sized
from satg_scale.models.values import as_parts, numeric_values, typical_of
from satg_scale.settings import TrainSettings
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout

_BATCH_ROWS = {"cpu": 512, "cuda": 16_384}
_STEPS = 6  # of integrated gradients


def batch_rows(architecture: Architecture, device: str, budget: Budget) -> int:
    """Rows to score at once. Layers and members run in turn, so only one's values count."""
    if device == "cpu":
        return _BATCH_ROWS[device]
    tokens, width = len(architecture.layout.tokens), architecture.width
    floats = tokens * (12 * width + 3 * tokens * architecture.heads)
    floats += 2 * architecture.members * (width + tokens + architecture.outputs)
    if architecture.numeric is not None:
        ramps, hidden = panel_sizes(architecture.panel_width)
        floats += 4 * ramps * len(architecture.numeric) + 2 * (
            tokens * architecture.outputs + hidden
        )
        floats += 4 * architecture.layout.row_bytes
    row = 5 * architecture.layout.row_bytes + 4 * floats
    # Half is left for the weights, a chunk's results and the gaps between blocks.
    return min(max(budget.gpu_bytes // 2 // row, 64), _BATCH_ROWS[device])


def architecture_for(rows: Rows, task: Task, train: TrainSettings) -> Architecture:
    architecture = Architecture.of(layout := rows.sequences.layout, task.outputs, train)
    if not train.panel:
        return architecture
    numeric = numeric_values(layout, rows.dataset, rows.settings.tokens.pe_dim)
    return replace(architecture, numeric=numeric, panel_width=train.panel_width)


@dataclass(frozen=True)
class Transformer(Reader):
    architecture: Architecture
    weights: bytes  # safetensors
    task: Task
    typical: bytes | None = None

    @classmethod
    def fit(
        cls, workspace: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple["Transformer", dict[str, Any]]:
        layout = rows.sequences.layout
        train = sized(rows.settings.train, int(split.counts[TRAIN].sum()))
        architecture = architecture_for(rows, task, train)
        packed = pack(workspace, rows.dataset, rows.sequences, split, train.seed)
        weights, record = train_model(
            workspace, architecture, task, replace(rows.settings, train=train), packed
        )
        task, typical = (
            task.restored(record.pop("calibration")),
            typical_of(packed[0].read(0), layout),
        )
        if ignored := record.pop("ignored", None):
            architecture = replace(architecture, ignored=ignored)
            record["pruned"] = [layout.tokens[token] for token in ignored]
        if train.panel:
            record["blend"] = by_member(load(weights)["blend"].tolist(), architecture)
        return cls(architecture, weights, task, typical), record

    @property
    def layout(self) -> Layout:
        return self.architecture.layout

    @property
    def record(self) -> dict[str, Any]:
        return {"architecture": self.architecture.encode()}

    @property
    def held(self) -> dict[str, bytes]:
        return {WEIGHTS: self.weights}

    @property
    def ignored(self) -> list[int]:
        return self.architecture.ignored or []

    @property
    def embedding_width(self) -> int:
        return self.architecture.members * self.architecture.width

    def module(self, device: str = "cpu") -> Satg | Ensemble | Panel:
        with torch.random.fork_rng([]):
            model = build(self.architecture)
        model.load_state_dict(load(self.weights))
        return model.to(device).eval().requires_grad_(False)

    @cached_property
    def _model(self) -> Satg | Ensemble | Panel:
        return self.module()

    def answering(self, settings: TrainSettings, device: str, budget: Budget) -> Answer:
        model, batch = self.module(device), batch_rows(self.architecture, device, budget)

        def answer(rows: np.ndarray) -> Answers:
            logits, embeddings, attention = [], [], torch.zeros((), device=device)
            with torch.inference_mode(), autocast(torch.device(device), settings.precision):
                for part in torch.from_numpy(rows).split(batch):
                    output = model(part.to(device))
                    logits.append(output.logits)
                    attention = attention + output.attention.sum(dim=0)
                    embeddings += [output.embedding] * settings.embeddings
            embedded = torch.cat(embeddings).float().cpu().numpy() if embeddings else None
            return Answers(torch.cat(logits).cpu().numpy(), attention.cpu().numpy(), embedded)

        return answer

    def answer(self, values: Tensor, keep: Tensor | None = None) -> Answers:
        output = self._model(as_parts(values, self.layout), keep)
        return Answers(output.logits.numpy(), output.attention.sum(dim=0).numpy())

    def attribute(self, values: Tensor, emphasis: np.ndarray) -> Tensor:
        """Integrated gradients, from the typical row."""
        total, change = torch.zeros_like(values), values - (usual := self.usual)
        for step in range(_STEPS):
            between = (usual + (step + 0.5) / _STEPS * change).requires_grad_()
            outputs = self._model(as_parts(between, self.layout)).logits
            total += torch.autograd.grad(outputs, between, torch.from_numpy(emphasis).float())[0]
        return total * change / _STEPS
