"""The transformer as a head."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from satg_scale.engine import Workspace
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.transformer import bin_count
from satg_scale.models.transformer.inputs import split_values
from satg_scale.models.transformer.job import WEIGHTS, train_network
from satg_scale.models.transformer.network import Network
from satg_scale.models.transformer.satg import Architecture, autocast
from satg_scale.models.transformer.simple import member_names
from satg_scale.models.values import as_values
from satg_scale.settings import Settings

_BATCH_ROWS = {"cpu": 512, "cuda": 16_384}
_INTEGRATION_STEPS = 6


@dataclass(frozen=True, kw_only=True)
class Transformer(Head):
    kind = "transformer"

    architecture: Architecture
    weights: bytes  # They are in the safetensors format.
    _networks: dict[str, Network] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple[Head, dict[str, Any]]:
        architecture = Architecture.of(data, settings.train)
        weights, record = train_network(workspace, architecture, data, settings)
        if ignored := record.pop("ignored"):
            architecture = replace(architecture, ignored=ignored)
            record["pruned"] = [data.layout.tokens[token] for token in ignored]
        if settings.train.panel:
            shares, count = load(weights)["member_weights"].tolist(), architecture.members
            simple = dict(zip(member_names(data.layout), shares[count:], strict=True))
            record["blend"] = {"transformer": sum(shares[:count]), **simple}
        head = cls(
            layout=data.layout,
            task=data.task.restored(record.pop("calibration")),
            typical=data.typical,
            architecture=architecture,
            weights=weights,
        )
        return head, record

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> Head:
        settings = replace(settings, train=replace(settings.train, prune_tokens=False))
        weights = load(train_network(workspace, self.architecture, data, settings)[0])
        weights["member_weights"] = load(self.weights)["member_weights"]
        return replace(self, weights=save(weights))

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        network, device = self.network(options.device), torch.device(options.device)
        logits, embeddings, attention = [], [], torch.zeros((), device=device)
        with torch.inference_mode(), autocast(device, options.precision):
            for batch in torch.from_numpy(rows).split(batch_rows(self.architecture, options)):
                output = network(batch.to(device))
                logits.append(output.logits)
                attention = attention + output.attention.sum(dim=0)
                if options.embeddings:
                    embeddings.append(output.embedding)
        embedded = torch.cat(embeddings).float().cpu().numpy() if embeddings else None
        return Prediction(torch.cat(logits).cpu().numpy(), attention.cpu().numpy(), embedded)

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"kind": self.kind, "architecture": self.architecture.record}, {
            WEIGHTS: self.weights
        }

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        architecture = Architecture(layout=common["layout"], **record["architecture"])
        return cls(architecture=architecture, weights=saved[WEIGHTS], **common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """Use integrated gradients, from the typical row."""
        typical = torch.tensor(self.typical)
        weights = torch.tensor(emphasis, dtype=torch.float32)
        change = torch.from_numpy(as_values(rows, self.layout)) - typical
        total = torch.zeros_like(change)
        for step in range(_INTEGRATION_STEPS):
            between = (typical + (step + 0.5) / _INTEGRATION_STEPS * change).requires_grad_()
            logits = self.network()(split_values(between, self.layout)).logits
            total += torch.autograd.grad(logits, between, weights)[0]
        return (total * change / _INTEGRATION_STEPS).numpy()

    def ablate(self, row: np.ndarray) -> np.ndarray:
        """Blank each token as token dropout does in training."""
        keep = ~torch.eye(len(self.layout.tokens), dtype=torch.bool)
        return self.network()(torch.from_numpy(row.repeat(len(keep), axis=0)), keep).logits.numpy()

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        return self.network()(split_values(torch.tensor(values), self.layout)).logits.numpy()

    @property
    def ignored(self) -> list[int]:
        return self.architecture.ignored or []

    @property
    def uses_device(self) -> bool:
        return True

    @property
    def embedding_width(self) -> int:
        return self.architecture.members * self.architecture.width

    def network(self, device: str = "cpu") -> Network:
        if device not in self._networks:
            with torch.random.fork_rng([]):  # Building it draws weights, which are then replaced.
                network = Network(self.architecture)
            network.load_state_dict(load(self.weights))
            self._networks[device] = network.to(device).eval().requires_grad_(False)
        return self._networks[device]

    def __getstate__(self) -> dict[str, Any]:
        """Send tasks the weights alone, since each builds the network on its own device."""
        return vars(self) | {"_networks": {}}


def batch_rows(architecture: Architecture, options: PredictOptions) -> int:
    """Choose how many rows to score at once. Layers and members run in turn, so one counts."""
    if options.device == "cpu":
        return _BATCH_ROWS["cpu"]
    layout, width = architecture.layout, architecture.width
    tokens = len(layout.tokens)
    floats = tokens * (12 * width + 3 * tokens * architecture.heads)
    floats += 2 * architecture.members * (width + tokens + architecture.outputs)
    if architecture.numeric is not None:
        floats += 4 * bin_count(architecture.panel_width) * len(architecture.numeric)
        floats += 2 * (tokens * architecture.outputs + architecture.panel_width)
        floats += 4 * layout.row_bytes
    row_bytes = 5 * layout.row_bytes + 4 * floats
    # Half of the memory is left for the weights, a chunk's results and the gaps between blocks.
    return min(max(options.gpu_bytes // 2 // row_bytes, 64), _BATCH_ROWS["cuda"])
