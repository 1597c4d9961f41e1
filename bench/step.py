"""The training step, against a stock nn.TransformerEncoder of the same size and precision.

python -m bench.step
"""

import time
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from bench.results import record
from satg_scale.engine.session import Session
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.network import Architecture, autocast
from satg_scale.models.transformer.schedule import sized
from satg_scale.settings import TrainSettings
from satg_scale.tasks import Classification
from satg_scale.tokens.layout import Layout, TokenGroup

TOKENS, COLUMNS, CLASSES = 9, 132, 47  # ogbn-products at K = 3
SETTINGS = TrainSettings(width=64)


def our_step(device, batch):
    layout = Layout((TokenGroup("shells", tuple(map(str, range(TOKENS))), COLUMNS, True),))
    architecture = Architecture.of(layout, CLASSES, SETTINGS)
    task = Classification.of([*range(CLASSES)], np.full(CLASSES, 1000), SETTINGS)
    unread = SimpleNamespace(rows=batch, chunk_rows=batch)
    trainer = Trainer(architecture, sized(SETTINGS, batch), task, unread, unread, Session(device))
    rows = torch.zeros(batch, layout.row_bytes, dtype=torch.uint8, device=device)
    rows[:, layout.means[0]].view(torch.float16).normal_()
    return lambda: trainer.step(rows, batch, 1e-3)


def stock_step(device, batch):
    width = SETTINGS.width
    layer = nn.TransformerEncoderLayer(
        width, SETTINGS.heads, 2 * width, SETTINGS.dropout, batch_first=True, norm_first=True
    )
    encoder = nn.TransformerEncoder(layer, 1, nn.LayerNorm(width), enable_nested_tensor=False)
    body = nn.Sequential(nn.Dropout(SETTINGS.input_dropout), nn.Linear(COLUMNS, width), encoder)
    head = nn.Linear(width, CLASSES)
    optimiser = torch.optim.AdamW(nn.ModuleList([body, head]).to(device).parameters())
    x = torch.randn(batch, TOKENS, COLUMNS, device=device)
    labels = torch.zeros(batch, dtype=torch.long, device=device)

    def step():
        with autocast(torch.device(device), SETTINGS.precision):
            logits = torch.cat([head(body(part).mean(dim=1)) for part in x.split(32_768)])
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits.float(), labels).backward()
        optimiser.step()

    return step


def step_rates(device, batch):
    """Rows a second of each: the median of nine turns, taken alternately."""
    steps = {"satg": our_step(device, batch), "stock": stock_step(device, batch)}
    rates = {name: [] for name in steps}
    for _ in range(10):
        for name, step in steps.items():
            start = time.perf_counter()
            for _ in range(4):
                step()
            if device == "cuda":
                torch.cuda.synchronize()
            rates[name].append(4 * batch / (time.perf_counter() - start))
    return {name: float(np.median(each[1:])) for name, each in rates.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    if torch.cuda.is_available():
        rates = {batch: step_rates("cuda", batch) for batch in (2048, 65_536)}
        record("step-cuda", {"gpu": torch.cuda.get_device_name(), "rows_per_second": rates})
    else:
        bfloat16 = torch.cpu._is_avx512_bf16_supported()
        record("step", {"bfloat16": bfloat16, "rows_per_second": step_rates("cpu", 512)})
